//! Watches the disk while a command runs, so that keeping a deleted file never causes a "no space
//! left" that the command would not have met bare.

use std::time::{Duration, Instant};

use execgate_undo::capture::Recorder;
use execgate_undo::log::{Space, Store, TINY_BYTES};

/// How fast a command is taken to be able to fill the disk.
const BYTES_PER_MICROSECOND: u64 = 4000;
const SHORTEST_PAUSE: Duration = Duration::from_micros(500);
/// With nothing to give up, only another supervisor can change that.
const IDLE_PAUSE: Duration = Duration::from_secs(1);
/// Freeing a large file takes about so long, and the command writes on meanwhile.
const FREEING_TIME: Duration = Duration::from_millis(100);

const MAX_FEARED_BYTES: u64 = 512 << 20;

#[derive(Default)]
pub struct SpaceWatch {
    pub next_look: Option<Instant>,
    last: Option<(Instant, u64)>,
}

/// Whether versions may have to be given up before the next look.
pub fn may_run_short(store: &Store, coming: u64) -> bool {
    let disk = Space::at(store.folder());
    let wanted = disk.ample().max(MAX_FEARED_BYTES).saturating_add(coming);
    time_to_fill(&disk, wanted) < IDLE_PAUSE
}

/// How soon only `left` bytes could be free.
fn time_to_fill(disk: &Space, left: u64) -> Duration {
    Duration::from_micros(disk.free.saturating_sub(left) / BYTES_PER_MICROSECOND)
}

impl SpaceWatch {
    /// Gives up kept versions if the disk is running short, or will once `coming` more bytes are taken.
    pub fn look(&mut self, store: &Store, steps: &mut [&mut Recorder], coming: u64) {
        let (now, disk) = (Instant::now(), Space::at(store.folder()));
        let soon_taken = self
            .last
            .replace((now, disk.free))
            .map_or(0, |(then, free)| {
                let taken = u128::from(free.saturating_sub(disk.free)) * FREEING_TIME.as_micros();
                u64::try_from(taken / (now - then).max(SHORTEST_PAUSE).as_micros())
                    .unwrap_or(u64::MAX)
            });
        // A burst does not last.
        let feared = soon_taken.min(disk.size / 3).min(MAX_FEARED_BYTES);
        let held = |steps: &[&mut Recorder]| {
            steps.iter().fold(store.held(), |(largest, total), step| {
                (
                    largest.max(step.largest),
                    total.saturating_add(step.stored_bytes),
                )
            })
        };
        // What cannot fit even then would have failed bare too.
        let coming = if coming > 0 && coming <= disk.free.saturating_add(held(steps).1) {
            coming
        } else {
            0
        };
        let wanted = disk.ample().max(feared).saturating_add(coming);
        let mut pause = time_to_fill(&disk, wanted);
        if pause < IDLE_PAUSE {
            let (largest, total) = held(steps);
            // Smaller files go only at the very end, and only if together they are worth it.
            let has_many = largest > TINY_BYTES && total >= disk.large().max(disk.floor());
            let rounds = [
                (wanted, disk.large(), largest >= disk.large()),
                (
                    disk.floor().saturating_add(coming),
                    TINY_BYTES + 1,
                    has_many,
                ),
            ];
            for (wanted, least, _) in rounds
                .into_iter()
                .filter(|&(wanted, _, has_any)| has_any && disk.free < wanted)
            {
                store.make_room(wanted.saturating_add(disk.floor()), least);
                steps
                    .iter_mut()
                    .for_each(|step| step.make_room(wanted.saturating_add(disk.floor()), least));
            }
            if !rounds.iter().any(|&(.., has_any)| has_any) {
                pause = IDLE_PAUSE;
            } else if largest < disk.large() {
                pause = time_to_fill(&disk, disk.floor());
            }
        }
        self.next_look = now.checked_add(pause.max(SHORTEST_PAUSE));
    }
}
