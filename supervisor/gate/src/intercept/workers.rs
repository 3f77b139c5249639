//! A bounded number of threads, for work that would hold up every other caller.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;

use crate::decide::contained;
use crate::sys;
use crate::sys::trace::Harmless;

/// Judging the deepest command takes under 1 MiB, and twice that in a debug build.
const STACK_BYTES: usize = 8 << 20;

type Work = Box<dyn FnOnce() + Send>;

/// A thread lives only while there is work, so an idle supervisor has none.
#[derive(Clone)]
pub struct Workers {
    limit: usize,
    queue: Arc<Mutex<WorkQueue>>,
}

#[derive(Default)]
struct WorkQueue {
    waiting: VecDeque<Work>,
    threads: usize,
}

impl Workers {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            queue: Arc::default(),
        }
    }

    fn queue(&self) -> MutexGuard<'_, WorkQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        let mut queue = self.queue();
        queue.waiting.push_back(Box::new(work));
        if queue.threads == self.limit {
            return;
        }
        queue.threads += 1;
        drop(queue);
        let own = self.clone();
        // If no thread can be started, as at a limit on processes, the work is done right here.
        let thread = thread::Builder::new().stack_size(STACK_BYTES);
        if thread.spawn(move || own.drain()).is_err() {
            self.drain();
        }
    }

    fn drain(&self) {
        while let Some(work) = self.next() {
            let done = contained(|| {
                work();
                Ok(())
            });
            done.or_log("working on a held call");
        }
        sys::release_free_memory();
    }

    fn next(&self) -> Option<Work> {
        let mut queue = self.queue();
        let work = queue.waiting.pop_front();
        queue.threads -= usize::from(work.is_none());
        work
    }
}
