//! A bounded number of threads, for work that would hold up every other caller.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Duration;

use crate::decide::contained;
use crate::sys;
use crate::sys::trace::Harmless;

/// Judging the deepest command takes under 1 MiB, and twice that in a debug build.
const STACK_BYTES: usize = 8 << 20;

const IDLE_TIME: Duration = Duration::from_millis(50);

type Work = Box<dyn FnOnce() + Send>;

/// A thread ends soon after the work does, so an idle supervisor has none.
#[derive(Clone)]
pub struct Workers {
    limit: usize,
    queue: Arc<Mutex<WorkQueue>>,
    has_work: Arc<Condvar>,
}

#[derive(Default)]
struct WorkQueue {
    waiting: VecDeque<Work>,
    threads: usize,
    idle: usize,
}

impl Workers {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            queue: Arc::default(),
            has_work: Arc::default(),
        }
    }

    fn queue(&self) -> MutexGuard<'_, WorkQueue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn run(&self, work: impl FnOnce() + Send + 'static) {
        let mut queue = self.queue();
        queue.waiting.push_back(Box::new(work));
        if queue.waiting.len() <= queue.idle {
            drop(queue);
            return self.has_work.notify_one();
        }
        if queue.threads == self.limit {
            return;
        }
        queue.threads += 1;
        drop(queue);
        let own = self.clone();
        // If no thread can be started, as at a limit on processes, the work is done right here.
        let thread = thread::Builder::new().stack_size(STACK_BYTES);
        if thread.spawn(move || own.drain(IDLE_TIME)).is_err() {
            self.drain(Duration::ZERO);
        }
    }

    fn drain(&self, patience: Duration) {
        while let Some(work) = self.next(patience) {
            let done = contained(|| {
                work();
                Ok(())
            });
            done.or_log("working on a held call");
        }
        sys::release_free_memory();
    }

    fn next(&self, patience: Duration) -> Option<Work> {
        let mut queue = self.queue();
        queue.idle += 1;
        let waited = self
            .has_work
            .wait_timeout_while(queue, patience, |queue| queue.waiting.is_empty());
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        queue.idle -= 1;
        let work = queue.waiting.pop_front();
        queue.threads -= usize::from(work.is_none());
        work
    }
}
