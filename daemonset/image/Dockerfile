# From the repository's root: docker build -f daemonset/image/Dockerfile -t REGISTRY/cgsight:TAG .
FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked && daemonset/image/rootfs target/dist/cgsight /rootfs

# from-binary replaces this stage with a directory, so both ways end in the same image.
FROM scratch AS rootfs
COPY --from=build /rootfs /

FROM scratch
COPY --from=rootfs / /
LABEL org.opencontainers.image.title=cgsight \
      org.opencontainers.image.description="A cgroup v2 observability agent for Kubernetes nodes"
# glibc would keep the memory of each thread that made a large answer.
ENV PATH=/usr/local/bin MALLOC_ARENA_MAX=1
USER 65532:65532
EXPOSE 9753
ENTRYPOINT ["/usr/local/bin/cgsight"]
