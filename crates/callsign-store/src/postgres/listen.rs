//! Hears of appends through `LISTEN`, on one connection for the whole process.

use std::future::poll_fn;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use callsign::RunId;
use tokio_postgres::AsyncMessage;

use super::Task;
use super::database::Database;
use super::error::Result;
use crate::watchers::{Watch, Watchers};

const RECONNECT_PAUSE: Duration = Duration::from_millis(250);

#[derive(Debug, Default)]
pub(super) struct Listener {
    watchers: Arc<Watchers>,
    task: OnceLock<Task>,
}

impl Listener {
    pub(super) fn watch(&self, run: Option<RunId>, database: &Arc<Database>) -> Watch<'_> {
        self.task.get_or_init(|| {
            let (database, watchers) = (database.clone(), self.watchers.clone());
            Task::spawn(async move {
                loop {
                    if let Err(error) = listen(&database, &watchers).await {
                        tracing::debug!(%error, "lost the ledger's notifications");
                    }
                    tokio::time::sleep(RECONNECT_PAUSE).await;
                }
            })
        });
        self.watchers.watch(run)
    }
}

async fn listen(database: &Database, watchers: &Watchers) -> Result<()> {
    let (client, mut connection) = database.settings.config.connect(database.tls.clone()).await?;
    let subscribe = async {
        client.batch_execute(&format!("LISTEN \"{}\"", database.settings.schema)).await?;
        watchers.wake_all();
        Ok(())
    };
    let receive = async {
        while let Some(message) = poll_fn(|context| connection.poll_message(context)).await {
            if let AsyncMessage::Notification(notification) = message?
                && let Ok(run) = notification.payload().parse()
            {
                watchers.wake(run);
            }
        }
        Err::<(), _>(super::error::Error::Silent)
    };
    tokio::try_join!(subscribe, receive).map(drop)
}
