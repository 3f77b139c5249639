//! Tells the client when one of its jobs ends.
//!
//! Protocol versions up to 2025-11-25 let a server send a log message at any time. Later ones allow
//! none after a call's result, so each job is also a resource that it can subscribe to.
#![expect(
    deprecated,
    reason = "logging is how the older protocol versions notify"
)]

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use execgate_gate::sys::trace::Harmless;
use rmcp::model::{
    LoggingLevel, LoggingMessageNotificationParam, ResourceUpdatedNotificationParam,
};
use rmcp::service::{RequestContext, SubscriptionContext};
use rmcp::{Peer, RoleServer};
use serde_json::json;
use tokio::sync::watch;

use super::Connection;
use super::caller::has_sessions;
use crate::report::reply::ReplyBody;
use crate::store::jobs::{Job, JobRecord, JobStatus};

pub const URI_PREFIX: &str = "execgate://jobs/";

#[derive(Default)]
pub struct JobEnds {
    /// The URIs of the jobs that have ended, in order.
    ended: watch::Sender<Vec<String>>,
    wishes: Mutex<Wishes>,
}

/// What a client on an older protocol version has asked for.
#[derive(Default)]
pub struct Wishes {
    pub subscribed: BTreeSet<String>,
    pub level: Option<LoggingLevel>,
}

impl JobEnds {
    pub fn wishes(&self) -> MutexGuard<'_, Wishes> {
        self.wishes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Serves a subscription until it is cancelled. It hears of jobs that ended before it, too.
    pub async fn listen(&self, subscription: SubscriptionContext) {
        let wanted = subscription
            .accepted()
            .resource_subscriptions
            .clone()
            .unwrap_or_default();
        let mut ended = self.ended.subscribe();
        let mut told = 0;
        loop {
            let news = ended.borrow_and_update()[told..].to_vec();
            told += news.len();
            for uri in news.into_iter().filter(|uri| wanted.contains(uri)) {
                subscription
                    .sink()
                    .notify_resource_updated(uri)
                    .await
                    .or_log("announcing a job's end");
            }
            tokio::select! {
                _ = ended.changed() => {}
                () = subscription.cancelled() => return,
            }
        }
    }

    async fn announce(&self, peer: &Peer<RoleServer>, id: &str, record: &JobRecord, log: bool) {
        let uri = format!("{URI_PREFIX}{id}");
        self.ended.send_modify(|ended| ended.push(uri.clone()));
        let (subscribed, level) = {
            let wishes = self.wishes();
            (wishes.subscribed.contains(&uri), wishes.level)
        };
        if subscribed {
            peer.notify_resource_updated(ResourceUpdatedNotificationParam::new(uri))
                .await
                .or_log("announcing a job's end");
        }
        if log && level.is_none_or(takes_notices) {
            let data = json!({ "event": "job_ended", "job_id": id, "status": record.status, "exit_code": record.exit_code });
            let message = LoggingMessageNotificationParam::new(LoggingLevel::Notice, data)
                .with_logger("execgate");
            peer.notify_logging_message(message)
                .await
                .or_log("logging a job's end");
        }
    }
}

fn takes_notices(level: LoggingLevel) -> bool {
    matches!(
        level,
        LoggingLevel::Debug | LoggingLevel::Info | LoggingLevel::Notice
    )
}

/// Waits in the background for the job in a `run_command` reply, if it holds one that goes on.
pub fn watch(connection: &Arc<Connection>, reply: &ReplyBody, call: &RequestContext<RoleServer>) {
    let goes_on = reply.status == JobStatus::Background || reply.leftovers;
    let Some(id) = reply.job_id.clone().filter(|_| goes_on) else {
        return;
    };
    let log = has_sessions(call);
    let (connection, peer) = (Arc::clone(connection), call.peer.clone());
    tokio::spawn(async move {
        let Ok(job) = Job::find(&connection.setup.state_dir, &id) else {
            return;
        };
        // `jobs wait` would also return at a prompt.
        let wait = move || job.wait(None, |record| record.status.is_over());
        if let Ok(Ok(seen)) = tokio::task::spawn_blocking(wait).await {
            connection
                .job_ends
                .announce(&peer, &id, &seen.record, log)
                .await;
        }
    });
}
