//! Messages on stdio. The library's own transport drops a line that is not JSON without a word,
//! and the client would wait for ever.

use execgate_gate::sys::trace::Harmless;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::{AsyncRwTransport, DEFAULT_MAX_LINE_LENGTH};
use rmcp::{ErrorData, RoleServer};
use tokio::io::{
    self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, Stdout,
};
use tokio::sync::mpsc;

const PIPE_BYTES: usize = 64 << 10;

pub struct StdioTransport {
    /// Reads the lines that are JSON.
    messages: AsyncRwTransport<RoleServer, DuplexStream, Stdout>,
    /// What is wrong with the others.
    faults: mpsc::Receiver<String>,
}

impl StdioTransport {
    pub fn start() -> Self {
        let (reading, writing) = io::duplex(PIPE_BYTES);
        let (sender, faults) = mpsc::channel(1);
        tokio::spawn(sort_lines(writing, sender));
        Self {
            messages: AsyncRwTransport::new(reading, io::stdout()),
            faults,
        }
    }
}

async fn sort_lines(mut json: DuplexStream, faults: mpsc::Sender<String>) -> io::Result<()> {
    let mut stdin = BufReader::new(io::stdin());
    let mut is_too_long = false;
    loop {
        let mut line = Vec::new();
        let mut limited = (&mut stdin).take(DEFAULT_MAX_LINE_LENGTH as u64);
        if limited.read_until(b'\n', &mut line).await? == 0 {
            return Ok(());
        }
        let is_cut = line.len() == DEFAULT_MAX_LINE_LENGTH && !line.ends_with(b"\n");
        // The library skips such a line itself, and answers it if its start holds an id.
        if std::mem::replace(&mut is_too_long, is_cut) || is_cut {
            json.write_all(&line).await?;
            continue;
        }
        let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        match serde_json::from_slice::<serde_json::Value>(text) {
            Ok(_) => json.write_all(text).await?,
            Err(_) if text.trim_ascii().is_empty() => {}
            Err(fault) => faults
                .send(format!("the line is not JSON: {fault}"))
                .await
                .or_log("reporting a bad line"),
        }
    }
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        self.messages.send(message)
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        loop {
            let fault = tokio::select! {
                biased;
                Some(fault) = self.faults.recv() => fault,
                message = self.messages.receive() => return message,
            };
            let reply =
                TxJsonRpcMessage::<RoleServer>::error(ErrorData::parse_error(fault, None), None);
            // As a task, it is sent even if this future is dropped.
            let sent = tokio::spawn(self.messages.send(reply)).await;
            sent.unwrap_or_else(|fault| Err(io::Error::other(fault)))
                .or_log("answering a bad line");
        }
    }

    async fn close(&mut self) -> io::Result<()> {
        self.messages.close().await
    }
}
