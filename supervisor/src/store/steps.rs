//! Where the steps of `execgate-undo` are kept, and within which budget.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use execgate_policy::UndoSettings;
use execgate_undo::log::{Budget, Store};

use super::jobs;
use crate::config::spare;

pub fn store(state_dir: &Path) -> Store {
    let own = state_dir.to_owned();
    spare::all_steps(state_dir).before_any_version(Arc::new(move |wanted, needed| {
        jobs::give_way(&own, wanted, needed)
    }))
}

pub fn budget(settings: &UndoSettings) -> Budget {
    Budget {
        max_bytes: settings.max_bytes,
        max_copy_bytes: settings.max_copy_bytes,
        least_for_copies: settings.least_copy_budget,
        max_age: Duration::from_secs(settings.keep_days.saturating_mul(24 * 60 * 60)),
    }
}
