//! What a resource's name says about it.

use crate::model::text::nearest;

pub const CONTAINER_RESOURCES: [&str; 3] = ["cpu", "memory", "ephemeral-storage"];
const HUGE_PAGES: &str = "hugepages-";
const COUNTED_OBJECTS: [&str; 9] = [
    "pods",
    "resourcequotas",
    "services",
    "replicationcontrollers",
    "secrets",
    "configmaps",
    "persistentvolumeclaims",
    "services.nodeports",
    "services.loadbalancers",
];

pub fn is_cpu_or_memory(name: &str) -> bool {
    matches!(name, "cpu" | "memory")
}

/// The size in `hugepages-2Mi`.
pub fn huge_page_size(name: &str) -> Option<&str> {
    name.strip_prefix(HUGE_PAGES)
}

pub fn is_huge_pages(name: &str) -> bool {
    name.starts_with(HUGE_PAGES)
}

/// Whether the resource is counted in bytes.
pub fn is_size(name: &str) -> bool {
    matches!(name, "memory" | "ephemeral-storage" | "storage") || is_huge_pages(name)
}

pub fn is_native(name: &str) -> bool {
    !name.contains('/') || name.contains("kubernetes.io/")
}

/// A device or the like, such as `nvidia.com/gpu`.
pub fn is_extended(name: &str) -> bool {
    !is_native(name) && !name.starts_with("requests.")
}

/// Whether the request may be below the limit.
pub fn may_overcommit(name: &str) -> bool {
    is_native(name) && !is_huge_pages(name)
}

pub fn is_integer(name: &str) -> bool {
    COUNTED_OBJECTS.contains(&name) || is_extended(name)
}

pub fn is_for_containers(name: &str) -> bool {
    CONTAINER_RESOURCES.contains(&name) || is_huge_pages(name)
}

pub fn is_for_pod_level(name: &str) -> bool {
    is_cpu_or_memory(name) || is_huge_pages(name)
}

pub fn is_for_quotas(name: &str) -> bool {
    match name.split_once('.') {
        Some(("requests", resource)) => is_for_containers(resource) || resource == "storage",
        Some(("limits", resource)) => CONTAINER_RESOURCES.contains(&resource),
        _ => is_for_containers(name) || COUNTED_OBJECTS.contains(&name),
    }
}

pub fn is_standard(name: &str) -> bool {
    is_for_quotas(name) || name == "storage"
}

/// The container resource that `name` is a misspelling of.
pub fn resource_meant(name: &str) -> Option<&'static str> {
    nearest(name, &CONTAINER_RESOURCES)
        .or((name == "mem").then_some("memory"))
        .filter(|&near| near != name)
}
