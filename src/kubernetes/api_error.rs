//! The one wording of what went wrong with a request to the API server.

use std::error::Error;
use std::time::Duration;

use kube::client::{AuthError, UpgradeConnectionError};

use crate::model::text;

const TIMEOUT: Duration = Duration::from_secs(60);
const LONGEST_MESSAGE: usize = 600;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status, if the server answered.
    pub status: Option<u16>,
    message: String,
}

impl ApiError {
    pub(super) fn new(status: Option<u16>, message: &str) -> Self {
        let message = text::printable(message.trim());
        let message = message.chars().take(LONGEST_MESSAGE).collect();
        Self { status, message }
    }

    pub fn is_forbidden(&self) -> bool {
        self.status == Some(403)
    }

    /// Words any error of kube's by the cause that says what to do.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        let causes = || std::iter::successors(Some(error), |&error| error.source());
        let known = causes().find_map(|cause| match cause.downcast_ref() {
            Some(kube::Error::Api(status)) => Some(Self::answered(status.code, &status.message)),
            Some(kube::Error::UpgradeConnection(UpgradeConnectionError::ProtocolSwitch(code))) => {
                Some(Self::answered(code.as_u16(), "it opened no WebSocket"))
            }
            _ => (cause.downcast_ref().map(Self::without_credentials))
                .or_else(|| cause.downcast_ref().cloned()),
        });
        known.unwrap_or_else(|| Self::new(None, &causes().last().unwrap_or(error).to_string()))
    }

    fn answered(code: u16, reason: &str) -> Self {
        let message = match code {
            401 => "the API server refused your credentials; log in again".into(),
            _ => format!("the API server answered {code}: {reason}"),
        };
        Self::new(Some(code), &message)
    }

    fn without_credentials(error: &AuthError) -> Self {
        // What a plugin prints on standard output may hold a token, so it is never quoted.
        let message = match error {
            AuthError::AuthExecRun { cmd, out } => format!(
                "the credential plugin {cmd} failed ({}); log in again. {}",
                out.status,
                String::from_utf8_lossy(&out.stderr)
            ),
            AuthError::AuthExecParse(_) => "the credential plugin printed no ExecCredential".into(),
            other => format!("cannot get credentials: {other}"),
        };
        Self::new(None, &message)
    }
}

/// The answer to a request, waited for no longer than a minute.
pub async fn answer<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ApiError> {
    match tokio::time::timeout(TIMEOUT, request).await {
        Ok(result) => result.map_err(|error| ApiError::of(&error)),
        Err(_) => Err(ApiError::new(
            None,
            "the API server did not answer within a minute",
        )),
    }
}

/// `None` where RBAC forbade the request.
pub fn unless_forbidden<T>(result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Err(error) if error.downcast_ref().is_some_and(ApiError::is_forbidden) => Ok(None),
        other => other.map(Some),
    }
}
