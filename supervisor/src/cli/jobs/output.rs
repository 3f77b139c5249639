//! `execgate jobs output`: any part of a job's output, exactly, in flat memory.

use std::io::{self, Write};
use std::ops::Range;
use std::time::Instant;

use anyhow::{Context, Result};
use execgate_gate::sys::exit;
use serde_json::json;

use super::find;
use super::since::Since;
use crate::config::setup::CommonOptions;
use crate::output::printer::{self, Printer, StrictStream};
use crate::output::text::json_line;
use crate::store::jobs::{Changes, Cursor, Job, JobRecord, Log, Stream};
use crate::supervise::wait_deadline;

#[derive(clap::Args)]
pub struct OutputArgs {
    id: String,
    /// Print only its stdout
    #[arg(long, conflicts_with = "stderr")]
    stdout: bool,
    /// Print only its stderr, on stdout
    #[arg(long)]
    stderr: bool,
    #[command(flatten)]
    since: Since,
    /// Start at this byte of its stdout, or of its stderr with --stderr
    #[arg(long, value_name = "BYTES", conflicts_with = "since")]
    offset: Option<u64>,
    /// Start at the last so many lines of each stream
    #[arg(long, value_name = "LINES")]
    tail: Option<u64>,
    /// Stop after so many bytes
    #[arg(long, value_name = "BYTES")]
    limit: Option<u64>,
    /// Keep printing until the job ends; with --json, a line for each piece
    #[arg(long, short)]
    follow: bool,
}

/// What one look at the logs finds to print.
struct Page {
    record: JobRecord,
    logs: [Log; 2],
    ranges: [Range<u64>; 2],
    /// Whether the limit has left something for later.
    has_more: bool,
}

/// Where the reading stands.
struct Reader {
    job: Job,
    streams: [bool; 2],
    as_json: bool,
    place: Cursor,
    tail: Option<u64>,
    room: u64,
}

pub fn main(args: &OutputArgs, options: &CommonOptions) -> Result<u8> {
    let job = find(&args.id, options)?;
    let chosen = usize::from(args.stderr);
    let mut place = args.since.cursor(&job)?;
    place.0[chosen] = args.offset.unwrap_or(place.0[chosen]);
    // JSON keeps the streams apart, so there an offset in one need not exclude the other.
    let is_stdout_only = args.stdout || args.offset.is_some() && !options.json;
    let deadline = args.follow.then(|| wait_deadline(None)).flatten();
    let changes = args.follow.then(|| Changes::of(&job)).transpose()?;
    let mut reader = Reader {
        job,
        streams: [!args.stderr, args.stderr || !is_stdout_only],
        as_json: options.json,
        place,
        tail: args.tail,
        room: args.limit.unwrap_or(u64::MAX),
    };
    let mut out = Printer::new();
    loop {
        let page = reader.next_page()?;
        let is_last = page.record.status.is_over() || page.has_more || reader.room == 0;
        let changes = changes.as_ref().filter(|_| !is_last);
        if !options.json {
            print_plain(&page, args.stderr, &mut out)?;
        } else if changes.is_none() || page.ranges.iter().any(|range| !range.is_empty()) {
            print_json(&page, &reader, chosen, &mut out)?;
        }
        match (changes, page.record.output_error) {
            _ if out.is_closed() => return Ok(0),
            (Some(_), _) if deadline.is_some_and(|at| at <= Instant::now()) => {
                printer::warn(&format!("job {} is still running", reader.job.id));
                return Ok(exit::BACKGROUND);
            }
            (Some(changes), _) => changes.sleep(deadline),
            (None, Some(why)) if !options.json => {
                printer::warn(why.trim_start_matches("execgate: "));
                return Ok(0);
            }
            (None, _) => return Ok(0),
        }
    }
}

impl Reader {
    fn next_page(&mut self) -> Result<Page> {
        let mut page = Page {
            record: self.job.read_or_salvage()?.record,
            logs: self.job.logs().context("cannot read the output")?,
            ranges: self.place.0.map(|place| place..place),
            has_more: false,
        };
        let tail = self.tail.take();
        for at in (0..2).filter(|&at| self.streams[at]) {
            let (log, mut start) = (&page.logs[at], self.place.0[at]);
            if let Some(lines) = tail {
                start = start.max(log.start_of_last(lines, start)?);
            }
            let mut end = start.saturating_add(self.room).min(log.end()).max(start);
            // A gap takes no room.
            if log.dropped.contains(&end) && self.room > 0 {
                end = log.dropped.end;
            }
            let is_cut = end < log.end();
            if self.as_json && (is_cut || page.record.goes_on()) {
                end = log.page_end(start..end)?;
            }
            page.has_more |= is_cut && end < log.end();
            // What a cut character leaves over is not given to the other stream, which might pass the limit.
            self.room = self
                .room
                .saturating_sub(if is_cut { u64::MAX } else { end - start });
            (page.ranges[at], self.place.0[at]) = (start..end, end);
        }
        Ok(page)
    }
}

fn print_plain(page: &Page, is_stderr_on_stdout: bool, out: &mut Printer) -> Result<()> {
    for (at, stream) in Stream::BOTH.into_iter().enumerate() {
        for piece in page.logs[at].pieces(page.ranges[at].clone()) {
            let bytes = piece?.shown();
            if stream == Stream::Stdout || is_stderr_on_stdout {
                out.bytes(&bytes)?;
            } else if let Err(error) = StrictStream(io::stderr()).write_all(&bytes) {
                out.settle(Err(error))?;
            }
            if out.is_closed() {
                return Ok(());
            }
        }
        out.flush()?;
    }
    Ok(())
}

/// The streams are written a piece at a time, since they may hold a gigabyte.
fn print_json(page: &Page, reader: &Reader, chosen: usize, out: &mut Printer) -> Result<()> {
    let record = &page.record;
    let others = json_line(&json!({
        "job_id": reader.job.id,
        "status": record.status,
        "exit_code": record.exit_code.filter(|_| record.status.is_over()),
        "cwd": record.cwd,
        "cursor": reader.place.text(&reader.job),
        "next_offset": reader.place.0[chosen],
        "more": page.has_more,
        "output_error": record.output_error,
    }))?;
    out.text(others.trim_end_matches("}\n"))?;
    for (at, name) in ["stdout", "stderr"].into_iter().enumerate() {
        out.text(&format!(",\"{name}\":\""))?;
        for piece in page.logs[at].pieces(page.ranges[at].clone()) {
            let quoted = json_line(&String::from_utf8_lossy(&piece?.shown()))?;
            out.text(&quoted["\"".len()..quoted.len() - "\"\n".len()])?;
        }
        out.text("\"")?;
    }
    out.text("}\n")?;
    out.flush()
}
