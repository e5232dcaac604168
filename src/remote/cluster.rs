//! A cluster's agents and its API server, from a kubeconfig.

use std::rc::Rc;
use std::sync::Arc;

use futures_util::FutureExt;
use jiff::Timestamp;

use super::agent::AgentClient;
use super::objects;
use super::transport::agent_pods::AgentPods;
use super::transport::connection::{Connection, Credentials, Route};
use crate::kubernetes::ClusterArgs;
use crate::source::objects::{ApiServer, Kind, Objects, Selection};
use crate::source::{Answer, Fleet, Node};

#[derive(Clone)]
pub struct Cluster {
    agent_pods: Arc<AgentPods>,
    credentials: Rc<Credentials>,
    past: Option<Timestamp>,
}

impl Cluster {
    pub async fn connect(
        args: &ClusterArgs,
        agent_namespace: Option<String>,
        credentials: Credentials,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            agent_pods: AgentPods::new(args.client().await?, agent_namespace).into(),
            credentials: credentials.into(),
            past: None,
        })
    }

    pub fn client(&self) -> &kube::Client {
        &self.agent_pods.client
    }

    /// Connects on the first request, and hangs up when it is dropped.
    pub fn agent_on(&self, node: String) -> AgentClient {
        let name = format!("the agent on node {node}");
        let pods = Arc::clone(&self.agent_pods);
        let connection = Connection::new(Route::Forwarded { pods, node }, self.credentials.clone());
        AgentClient::new(name, connection, self.past)
    }
}

impl Fleet for Cluster {
    fn nodes(&self) -> Answer<'_, Vec<String>> {
        self.agent_pods.nodes().boxed_local()
    }

    fn node(&self, name: &str) -> Node {
        Rc::new(self.agent_on(name.to_owned()))
    }

    fn past(&self) -> Option<Timestamp> {
        self.past
    }

    fn at(&self, past: Option<Timestamp>) -> Rc<dyn Fleet> {
        Rc::new(Self {
            past,
            ..self.clone()
        })
    }

    fn api_server(&self) -> Option<&dyn ApiServer> {
        Some(self)
    }
}

impl ApiServer for Cluster {
    fn default_namespace(&self) -> &str {
        self.client().default_namespace()
    }

    fn list<'a>(
        &'a self,
        kind: Kind,
        selection: Selection<'a>,
        objects: &'a mut Objects,
    ) -> Answer<'a, bool> {
        objects::list(self.client(), kind, selection, objects).boxed_local()
    }
}
