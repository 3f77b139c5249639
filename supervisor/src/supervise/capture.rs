//! Moves the tree's output to disk on a thread of its own, so that no flood or slow reader holds
//! up the gate or a timer.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread;

use execgate_gate::sys::channel::{PollChannel, PollSender};
use execgate_gate::sys::trace::Harmless;
use execgate_policy::JobSettings;
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::pipe2;

use super::output_log::OutputLogs;
use super::plan::{Io, Plan};
use super::terminal::Device;
use crate::store::jobs::{JobWriter, Stream};

const CHUNK: usize = 64 << 10;
/// No pipe holds more, so a flush that has read this much has what was there when it began.
const MAX_BUFFERED: usize = 1 << 20;
/// A command cannot be given the error of a write that we made for it. Like a bare one, it goes on;
/// but after this much more it gets SIGPIPE, or one that writes for ever would never end.
const BYTES_AFTER_FAILURE: usize = 64 << 10;

/// Asks the thread to store everything that has been written so far, and to stop relaying.
struct Flush {
    is_last: bool,
}

/// What the thread reports.
pub enum CaptureNote {
    Flushed,
    /// The terminal has had output since it was last looked at.
    Drawn,
    /// Output is being dropped, for this reason.
    Dropping(String),
    /// The caller's stream takes no more output, though it has not been closed.
    Undelivered(io::Error),
}

struct Channel {
    source: Option<File>,
    stream: Stream,
    terminal: Option<Arc<Device>>,
    relay: Option<File>,
    /// How much has been read since the relay failed.
    undelivered: Option<usize>,
}

/// The ends that the supervisor keeps, before the thread starts.
pub struct Pump {
    channels: Vec<Channel>,
    logs: OutputLogs,
}

pub struct Capture {
    requests: PollSender<Flush>,
    pub notes: PollChannel<CaptureNote>,
    pub terminal: Option<Arc<Device>>,
}

fn unblocked(fd: OwnedFd) -> io::Result<File> {
    fcntl(&fd, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok(fd.into())
}

impl Pump {
    /// Returns the pump and the main process's stdin, stdout and stderr.
    pub fn new(
        plan: &Plan,
        job: &mut JobWriter,
        settings: &JobSettings,
    ) -> io::Result<(Self, [Option<OwnedFd>; 3])> {
        let mut pump = Self {
            channels: Vec::new(),
            logs: OutputLogs::create(job, settings)?,
        };
        let streams = match plan.io {
            Io::Terminal => {
                let device = Arc::new(Device::open()?);
                let stream = || device.slave.try_clone().map(OwnedFd::from);
                let streams = [stream()?, stream()?, stream()?];
                pump.channels.push(Channel {
                    source: Some(device.master.try_clone()?),
                    stream: Stream::Stdout,
                    terminal: Some(device),
                    relay: None,
                    undelivered: None,
                });
                streams.map(Some)
            }
            Io::Relay | Io::Capture | Io::Inherit => {
                let is_relayed = plan.io == Io::Relay;
                let relay =
                    |to: BorrowedFd| is_relayed.then(|| to.try_clone_to_owned()).transpose();
                let first = pump.pipe(Stream::Stdout, relay(io::stdout().as_fd())?)?;
                let second = match plan.merges_output {
                    true => first.try_clone()?,
                    false => pump.pipe(Stream::Stderr, relay(io::stderr().as_fd())?)?,
                };
                let input = (!plan.takes_stdin).then(|| File::open("/dev/null"));
                [
                    input.transpose()?.map(Into::into),
                    Some(first),
                    Some(second),
                ]
            }
        };
        Ok((pump, streams))
    }

    fn pipe(&mut self, stream: Stream, relay: Option<OwnedFd>) -> io::Result<OwnedFd> {
        let (source, sink) = pipe2(OFlag::O_CLOEXEC)?;
        self.channels.push(Channel {
            source: Some(unblocked(source)?),
            stream,
            terminal: None,
            relay: relay.map(File::from),
            undelivered: None,
        });
        Ok(sink)
    }

    pub fn start(self) -> io::Result<Capture> {
        let (requests, notes) = (PollChannel::new()?, PollChannel::new()?);
        let reports = notes.sender();
        let capture = Capture {
            requests: requests.sender(),
            notes,
            terminal: self
                .channels
                .iter()
                .find_map(|channel| channel.terminal.clone()),
        };
        thread::Builder::new().spawn(move || self.run(&requests, &reports))?;
        Ok(capture)
    }

    fn run(mut self, requests: &PollChannel<Flush>, notes: &PollSender<CaptureNote>) {
        let mut buffer = vec![0; CHUNK];
        loop {
            let sources = self
                .channels
                .iter()
                .filter_map(|channel| channel.source.as_ref());
            let watched = sources.map(File::as_fd).chain([requests.as_fd()]);
            let mut watched: Vec<_> = watched
                .map(|fd| PollFd::new(fd, PollFlags::POLLIN))
                .collect();
            poll(&mut watched, PollTimeout::NONE).or_log("waiting for output");

            let (flushes, was_whole) = (requests.take_all(), self.logs.error.is_none());
            for channel in &mut self.channels {
                let mut wanted = if flushes.is_empty() { 1 } else { MAX_BUFFERED };
                while let Some(moved) = (wanted > 0)
                    .then(|| channel.pump(&mut buffer, &mut self.logs, notes))
                    .flatten()
                {
                    wanted = wanted.saturating_sub(moved);
                }
            }
            if let Some(error) = self.logs.error.clone().filter(|_| was_whole) {
                notes.send(CaptureNote::Dropping(error));
            }
            for flush in flushes {
                for channel in &mut self.channels {
                    channel.relay = None;
                }
                if flush.is_last {
                    self.logs.seal();
                }
                notes.send(CaptureNote::Flushed);
            }
        }
    }
}

impl Channel {
    /// The screen comes first, so that it shows whatever a reader has found in the log.
    fn store(&mut self, chunk: &[u8], logs: &mut OutputLogs, notes: &PollSender<CaptureNote>) {
        let is_news = self
            .terminal
            .as_ref()
            .is_some_and(|device| device.draw(chunk));
        logs.write(self.stream, chunk);
        if is_news {
            notes.send(CaptureNote::Drawn);
        }
    }

    /// Moves one chunk and returns its size, or None if there is none now.
    fn pump(
        &mut self,
        buffer: &mut [u8],
        logs: &mut OutputLogs,
        notes: &PollSender<CaptureNote>,
    ) -> Option<usize> {
        let chunk = match self.source.as_mut()?.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return None,
            Ok(0) | Err(_) => {
                self.source = None;
                return None;
            }
            Ok(length) => &buffer[..length],
        };
        self.store(chunk, logs, notes);
        self.undelivered = self.undelivered.map(|bytes| bytes + chunk.len());
        let has_left = |error: &io::Error| {
            [io::ErrorKind::BrokenPipe, io::ErrorKind::ConnectionReset].contains(&error.kind())
        };
        match self.relay.as_mut().map(|relay| write_waiting(relay, chunk)) {
            // The command gets SIGPIPE, as it would bare.
            Some(Err(error)) if has_left(&error) => (self.source, self.relay) = (None, None),
            Some(Err(error)) => {
                (self.relay, self.undelivered) = (None, Some(0));
                notes.send(CaptureNote::Undelivered(error));
            }
            None if self.undelivered > Some(BYTES_AFTER_FAILURE) => self.source = None,
            Some(Ok(())) | None => {}
        }
        Some(chunk.len())
    }
}

/// The caller may have made its descriptor non-blocking.
fn write_waiting(to: &mut File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match to.write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                poll(
                    &mut [PollFd::new(to.as_fd(), PollFlags::POLLOUT)],
                    PollTimeout::NONE,
                )?;
            }
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}

impl Capture {
    /// Answered by [`CaptureNote::Flushed`].
    pub fn flush(&self, is_last: bool) {
        self.requests.send(Flush { is_last });
    }
}
