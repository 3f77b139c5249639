//! How many cores of `make -j` the supervisor's one thread can serve.
//!
//! A build that takes `T` seconds of processor time bare keeps `N` cores busy for `T / N` seconds. If
//! the thread needs `B` seconds for the build's calls, it keeps up until `N` reaches `T / B`.
//! On a large machine, helpers take calls once they queue up. To see what is then left for that
//! thread, they are also made to take every call.

use std::fs;

use anyhow::{Context, Result, ensure};

use super::Bench;
use super::field::{BARE, FLOOR, NOTIFY, target_for};
use super::race::{Contender, Samples};
use super::real_work::prepared;
use super::report::{Target, duration, row};
use crate::lab::words;

/// A Makefile holds the path at which it was configured.
const CONFIGURE: &str =
    "rm -rf build; cp -a project build; (cd build; ./configure); mv build configured";
const FRESH: &str = "rm -rf build; cp -a configured build; sync";
/// The agent, which gives the build as one command. Its parent is the supervisor, whose first thread
/// answers the calls. `schedstat` starts with the nanoseconds for which that has run.
const AGENT: &str = r#"
read -r before _ </proc/$PPID/schedstat
/bin/bash -c 'cd build && make -j8'
read -r after _ </proc/$PPID/schedstat
echo $((after - before)) >>"busy-$0"
"#;

impl Bench<'_> {
    pub(super) fn busy(&self) -> Result<()> {
        self.make_project()?;
        self.prepare(CONFIGURE)?;
        let calls = self.count_calls()?;
        let mut supervisors = self.supervisors(&["notify"]);
        supervisors.retain(|(name, _)| name != FLOOR);
        let helped = [
            words(&["env", "EXECGATE_HELPERS=4"]),
            self.execgate(&["run", "--"]),
        ];
        supervisors.push((format!("{NOTIFY}, with helpers"), helped.concat()));
        for (name, prefix) in &mut supervisors {
            prefix.extend(words(&["/bin/sh", "-ec", AGENT, name]));
        }
        let fields = self.fields(self.rounds(), &supervisors, &[prepared(FRESH, &[])])?;
        let [_, processor] = &fields[0];
        let bare = &processor.0[0].1;
        for (name, _) in supervisors.iter().filter(|(name, _)| name != BARE) {
            let nanoseconds = fs::read_to_string(self.lab.path(&format!("busy-{name}")))?;
            // The first round only warms up.
            let seconds = |line: &str| Ok(line.parse::<f64>()? / 1e9);
            let busy = nanoseconds.lines().skip(1).map(seconds);
            let busy = Samples(busy.collect::<Result<_>>()?);
            let result = format!(
                "busy for {} of the build's {}: {} for each of {calls} calls; {}",
                duration(busy.median()),
                duration(bare.median()),
                duration(busy.median() / f64::from(calls)),
                bare.ratio_range(&busy),
            );
            let (cores, target) = (bare.ratio_to(&busy), Target::AtLeast(64.0));
            let measure = "Cores of `make -j` that one thread can serve";
            row(measure, name, &result, cores, "", target_for(name, target));
        }
        Ok(())
    }

    /// The calls that reach the supervisor in one build, by its debug log.
    fn count_calls(&self) -> Result<u32> {
        self.prepare(&format!("{FRESH}; rm -f ../state/debug.log"))?;
        let run = self.execgate(&["run", "--", "/bin/sh", "-ec", AGENT, "counted"]);
        Contender::from([words(&["env", "EXECGATE_LOG=debug"]), run].concat()).output(&self.lab)?;
        let log = fs::read_to_string(self.lab.path("../state/debug.log"));
        let calls = log.context("no debug log")?.matches(" received ").count();
        ensure!(calls > 0, "the debug log shows no call");
        Ok(calls.try_into()?)
    }
}
