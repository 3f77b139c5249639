//! Masks the tree's output and moves it to the logs and the caller. It has a thread of its own, so
//! that no flood or slow reader holds up the gate or a timer.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread;
use std::time::Instant;

use execgate_gate::sys::channel::{PollChannel, PollSender};
use execgate_gate::sys::release_free_memory;
use execgate_gate::sys::trace::Harmless;
use execgate_policy::JobSettings;
use memchr::{memmem, memrchr};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::unistd::pipe2;

use super::masks::{Explaining, Masks};
use super::output_log::OutputLogs;
use super::plan::{Io, Plan};
use super::terminal::Device;
use crate::secrets::{MASK_START, Masker};
use crate::store::jobs::{JobWriter, Stream};

const CHUNK: usize = 64 << 10;
/// No pipe holds more, so a flush that has read this much has what was there when it began.
const MAX_BUFFERED: usize = 1 << 20;
/// A command cannot be given the error of a write that we made for it. Like a bare one, it goes on;
/// but after this much more it gets SIGPIPE, or one that writes for ever would never end.
const BYTES_AFTER_FAILURE: usize = 64 << 10;

/// After this long with no more output, what could be the start of a secret is looked at again.
const PAUSE_MILLIS: u8 = 10;
const QUIET_MILLIS: u8 = 50;

/// Asks the thread to pass on everything that has been written so far. With logs it then stops relaying.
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
    /// The line that tells the agent what a mask is.
    Explained(String),
    /// Every stream has ended.
    Ended,
}

struct Channel {
    source: Option<File>,
    stream: Stream,
    terminal: Option<Arc<Device>>,
    masker: Masker,
    read_at: Instant,
    is_mid_line: bool,
    relay: Option<File>,
    /// How much has been read since the relay failed.
    undelivered: Option<usize>,
}

/// The ends that the supervisor keeps, before the thread starts.
pub struct Pump {
    channels: Vec<Channel>,
    logs: Option<OutputLogs>,
    masks: Masks,
    masks_relay: bool,
    explaining: Explaining,
    /// The explanation of masks, until its time has come.
    untold: Option<String>,
}

pub struct Capture {
    requests: PollSender<Flush>,
    pub notes: PollChannel<CaptureNote>,
    pub terminal: Option<Arc<Device>>,
}

impl Pump {
    /// One that only relays, and does so until its streams end.
    pub fn without_logs(masks: Masks, explaining: Explaining) -> Self {
        Self {
            channels: Vec::new(),
            logs: None,
            masks,
            masks_relay: true,
            explaining,
            untold: None,
        }
    }

    /// Returns the pump and the main process's stdin, stdout and stderr.
    pub fn new(
        plan: &Plan,
        masks: Masks,
        job: Option<&mut JobWriter>,
        settings: &JobSettings,
    ) -> io::Result<(Self, [Option<OwnedFd>; 3])> {
        let mut pump = Self {
            logs: job
                .map(|job| OutputLogs::create(job, settings))
                .transpose()?,
            masks_relay: plan.masks_relay,
            ..Self::without_logs(masks, Explaining::InReply)
        };
        let streams = match plan.io {
            Io::Terminal => {
                let device = Arc::new(Device::open()?);
                let stream = || device.slave.try_clone().map(OwnedFd::from);
                let streams = [stream()?, stream()?, stream()?];
                pump.add(Stream::Stdout, device.master.try_clone()?.into(), None)?;
                pump.channels[0].terminal = Some(device);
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

    /// Returns the end to write to.
    pub fn pipe(&mut self, stream: Stream, relay: Option<OwnedFd>) -> io::Result<OwnedFd> {
        let (source, sink) = pipe2(OFlag::O_CLOEXEC)?;
        self.add(stream, source, relay)?;
        Ok(sink)
    }

    pub fn add(
        &mut self,
        stream: Stream,
        source: OwnedFd,
        relay: Option<OwnedFd>,
    ) -> io::Result<()> {
        fcntl(&source, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
        self.channels.push(Channel {
            source: Some(source.into()),
            stream,
            terminal: None,
            masker: self.masks.masker(),
            read_at: Instant::now(),
            is_mid_line: false,
            relay: relay.map(File::from),
            undelivered: None,
        });
        Ok(())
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
        let (mut buffer, mut shown) = (vec![0; CHUNK], Vec::new());
        loop {
            let limit = (shown.capacity() > CHUNK).then_some(QUIET_MILLIS);
            let Some(has_end) = self.wait(requests, limit) else {
                // A flood is over, and a server may now be quiet for days.
                shown = Vec::new();
                self.channels
                    .iter_mut()
                    .for_each(|channel| channel.masker.shrink());
                release_free_memory();
                continue;
            };
            let (flushes, was_whole) = (requests.take_all(), self.log_error().is_none());
            // The streams of a command that exits end together, and the explanation follows them all.
            let drains = has_end || !flushes.is_empty();
            for at in 0..self.channels.len() {
                let mut wanted = if drains { MAX_BUFFERED } else { 1 };
                while let Some(chunk) = (wanted > 0)
                    .then(|| self.channels[at].read(&mut buffer))
                    .flatten()
                {
                    wanted = wanted.saturating_sub(chunk.len());
                    self.channels[at].masker.push(chunk, &mut shown);
                    self.deliver(at, chunk, &mut shown, notes);
                }
                let channel = &mut self.channels[at];
                if channel.source.is_none() || flushes.iter().any(|flush| flush.is_last) {
                    channel.masker.finish(&mut shown);
                } else if drains || channel.is_overdue() {
                    channel.masker.pause(&mut shown);
                }
                self.deliver(at, &[], &mut shown, notes);
            }
            // Stderr may have been closed early, or be about to lose its relay.
            let last = self.channels.iter_mut().rfind(|it| it.relay.is_some());
            if let Some(last) = last.filter(|last| drains || last.source.is_none())
                && let Some(line) = self.untold.take()
            {
                let start = if last.is_mid_line { "\n" } else { "" };
                last.relay(format!("{start}{line}\n").as_bytes(), notes);
            }
            if let Some(error) = self.log_error().filter(|_| was_whole) {
                notes.send(CaptureNote::Dropping(error));
            }
            let stops_relaying = !flushes.is_empty() && self.logs.is_some();
            for channel in &mut self.channels {
                channel
                    .relay
                    .take_if(|_| stops_relaying || channel.source.is_none());
            }
            if self.channels.iter().all(|channel| channel.source.is_none()) {
                notes.send(CaptureNote::Ended);
            }
            for flush in flushes {
                if let Some(logs) = self.logs.as_mut().filter(|_| flush.is_last) {
                    logs.seal();
                }
                notes.send(CaptureNote::Flushed);
            }
        }
    }

    /// Returns whether a stream's writers have gone, or None if nothing was due within `limit`.
    fn wait(&self, requests: &PollChannel<Flush>, limit: Option<u8>) -> Option<bool> {
        let sources = self
            .channels
            .iter()
            .filter_map(|channel| channel.source.as_ref());
        let watched = sources.map(File::as_fd).chain([requests.as_fd()]);
        let mut watched = Vec::from_iter(watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
        let is_holding = self
            .channels
            .iter()
            .any(|channel| channel.masker.wants_pause());
        let ready = poll(&mut watched, is_holding.then_some(PAUSE_MILLIS).or(limit));
        ready.or_log("waiting for output");
        let has_ended = |fd: &PollFd| {
            fd.revents()
                .is_some_and(|it| it.contains(PollFlags::POLLHUP))
        };
        (is_holding || ready != Ok(0)).then(|| watched.iter().any(has_ended))
    }

    fn log_error(&self) -> Option<String> {
        self.logs.as_ref()?.error.clone()
    }

    /// Passes on what was read as `exact` and may be `shown`, and empties that.
    fn deliver(
        &mut self,
        at: usize,
        exact: &[u8],
        shown: &mut Vec<u8>,
        notes: &PollSender<CaptureNote>,
    ) {
        let channel = &mut self.channels[at];
        let explanation = self.masks_relay.then(|| self.masks.follow(&channel.masker));
        match (explanation.flatten(), self.explaining) {
            (None, _) => {}
            (Some(line), Explaining::InReply) => notes.send(CaptureNote::Explained(line)),
            (Some(line), Explaining::AtEnd) => self.untold = Some(line),
            (Some(line), Explaining::BeforeMask) => {
                let mask = memmem::find(shown, MASK_START.as_bytes()).unwrap_or(0);
                let start = memrchr(b'\n', &shown[..mask]).map_or(0, |end| end + 1);
                let end = if shown.contains(&b'\r') { "\r\n" } else { "\n" };
                shown.splice(start..start, (line + end).into_bytes());
            }
        }
        if !shown.is_empty() {
            // The screen comes first, so that it shows whatever a reader has found in the log.
            let is_news = channel
                .terminal
                .as_ref()
                .is_some_and(|device| device.draw(shown));
            if let Some(logs) = &mut self.logs {
                logs.write(channel.stream, shown);
            }
            if is_news {
                notes.send(CaptureNote::Drawn);
            }
        }
        channel.relay(if self.masks_relay { shown } else { exact }, notes);
        shown.clear();
    }
}

impl Channel {
    /// None if there is nothing now.
    fn read<'a>(&mut self, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
        match self.source.as_mut()?.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => None,
            Ok(0) | Err(_) => {
                self.source = None;
                None
            }
            Ok(length) => {
                self.read_at = Instant::now();
                Some(&buffer[..length])
            }
        }
    }

    /// Whether it has paused while it holds something back, however busy the other stream is.
    fn is_overdue(&self) -> bool {
        self.masker.wants_pause() && self.read_at.elapsed().as_millis() >= PAUSE_MILLIS.into()
    }

    fn relay(&mut self, bytes: &[u8], notes: &PollSender<CaptureNote>) {
        self.undelivered = self.undelivered.map(|before| before + bytes.len());
        self.is_mid_line = bytes.last().map_or(self.is_mid_line, |&last| last != b'\n');
        let has_left = |error: &io::Error| {
            [io::ErrorKind::BrokenPipe, io::ErrorKind::ConnectionReset].contains(&error.kind())
        };
        match self.relay.as_mut().map(|relay| write_waiting(relay, bytes)) {
            // The command gets SIGPIPE, as it would bare.
            Some(Err(error)) if has_left(&error) => (self.source, self.relay) = (None, None),
            Some(Err(error)) => {
                (self.relay, self.undelivered) = (None, Some(0));
                notes.send(CaptureNote::Undelivered(error));
            }
            None if self.undelivered > Some(BYTES_AFTER_FAILURE) => self.source = None,
            Some(Ok(())) | None => {}
        }
    }
}

/// The caller may have made its descriptor non-blocking.
pub fn write_waiting(to: &mut File, mut bytes: &[u8]) -> io::Result<()> {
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
