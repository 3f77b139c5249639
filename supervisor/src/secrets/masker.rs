//! Masking a stream as it arrives. However it is cut into pieces, the result is the same.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::colours::{self, Uncoloured};
use super::known::Secret;
use super::search::{Search, WRAPPED_LINE};
use super::{MASK_START, Secrets};

/// The files are looked at before any output is passed on. Pieces this large come from a flood, and
/// are gathered for a moment, so that one look serves many.
const FLOOD_PIECE: usize = 16 << 10;
const FLOOD_BATCH: usize = 1 << 20;
const FLOOD_TIME: Duration = Duration::from_millis(20);
/// A pause lets no more than this of a secret's start through, and less than half of it.
const MAX_RELEASED: usize = 8;

pub struct Masker {
    secrets: Secrets,
    /// What is held back, after enough of what came before to recognise a secret that goes on.
    text: Vec<u8>,
    progress: Progress,
    gathering_since: Option<Instant>,
    wants_pause: bool,
}

#[derive(Default)]
struct Progress {
    /// So much of the text has been passed on or masked.
    done: usize,
    hidden: BTreeSet<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Flowing,
    Paused,
    Ended,
}

impl Masker {
    pub(super) fn new(secrets: Secrets) -> Self {
        Self {
            secrets,
            text: Vec::new(),
            progress: Progress::default(),
            gathering_since: None,
            wants_pause: false,
        }
    }

    /// Takes the next piece, and appends to `out` what can be shown.
    pub fn push(&mut self, piece: &[u8], out: &mut Vec<u8>) {
        if !self.secrets.is_on() {
            return out.extend_from_slice(piece);
        }
        self.text.extend_from_slice(piece);
        self.wants_pause = piece.len() >= FLOOD_PIECE
            && self.text.len() < FLOOD_BATCH
            && self
                .gathering_since
                .get_or_insert_with(Instant::now)
                .elapsed()
                < FLOOD_TIME;
        if !self.wants_pause {
            self.settle(Moment::Flowing, out);
        }
    }

    /// Whether [`Self::pause`] is due if nothing more comes for a moment.
    pub fn wants_pause(&self) -> bool {
        self.wants_pause
    }

    /// Gives up what is held back, such as the end of a prompt, unless that is much of a secret.
    /// If the rest of the secret follows, that is still masked.
    pub fn pause(&mut self, out: &mut Vec<u8>) {
        self.settle(Moment::Paused, out);
    }

    /// Gives back the memory that a flood has taken.
    pub fn shrink(&mut self) {
        self.text.shrink_to_fit();
    }

    /// The stream has ended.
    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.settle(Moment::Ended, out);
    }

    /// The names in the masks so far.
    pub fn hidden(&self) -> &BTreeSet<String> {
        &self.progress.hidden
    }

    fn settle(&mut self, moment: Moment, out: &mut Vec<u8>) {
        (self.gathering_since, self.wants_pause) = (None, false);
        let (text, secrets) = (&self.text, &self.secrets);
        if self.progress.done == text.len() {
            return;
        }
        secrets.known().notice_output(text, &secrets.0);
        let search = secrets.search();
        let plain = Uncoloured::of(text);
        let beginning = search
            .beginning(&plain.text)
            .filter(|_| moment != Moment::Ended);
        let open = beginning
            .as_ref()
            .map_or(text.len(), |it| plain.place_of(it.start));
        let is_released = beginning.is_some_and(|it| {
            let begun = plain.text[it.start..].trim_ascii_end().len();
            moment == Moment::Paused && begun <= MAX_RELEASED && 2 * begun < it.whole
        });
        let until = if is_released { text.len() } else { open };
        self.progress
            .advance(&search, &plain, until, &|it| secrets.is_committed(it), out);
        self.wants_pause = moment == Moment::Flowing && self.progress.done < text.len();
        let dropped = open.saturating_sub(WRAPPED_LINE);
        self.text.drain(..dropped);
        self.progress.done -= dropped;
    }
}

impl Progress {
    /// Passes on the text before `until`, with a mask for each secret that starts there.
    fn advance(
        &mut self,
        search: &Search,
        plain: &Uncoloured,
        until: usize,
        is_shown: &dyn Fn(&Secret) -> bool,
        out: &mut Vec<u8>,
    ) {
        let text = plain.original;
        for found in search.find(&plain.text) {
            let place = plain.place_of(found.place.start)..plain.place_of(found.place.end - 1) + 1;
            let name = &found.secret.name;
            if place.start < until && place.end > self.done && !is_shown(found.secret) {
                out.extend_from_slice(&text[self.done.min(place.start)..place.start]);
                out.extend(
                    [MASK_START, name, "]"]
                        .map(str::as_bytes)
                        .into_iter()
                        .flatten(),
                );
                out.extend(colours::within(
                    &text[self.done.max(place.start)..place.end],
                ));
                self.done = place.end;
                if !self.hidden.contains(name) {
                    self.hidden.insert(name.clone());
                }
            }
        }
        out.extend_from_slice(&text[self.done.min(until)..until]);
        self.done = self.done.max(until);
    }
}

pub fn mask_whole(
    search: &Search,
    text: &[u8],
    is_shown: &dyn Fn(&Secret) -> bool,
) -> (Vec<u8>, BTreeSet<String>) {
    let (mut progress, mut out) = (Progress::default(), Vec::with_capacity(text.len()));
    progress.advance(
        search,
        &Uncoloured::of(text),
        text.len(),
        is_shown,
        &mut out,
    );
    (out, progress.hidden)
}
