//! The options with which `exec` and `jobs wait` return for a reason.

use regex::bytes::Regex;

use crate::store::jobs::Until;

#[derive(clap::Args)]
#[group(multiple = false)]
pub struct UntilArgs {
    /// Return 75 as soon as a line of either stream matches
    #[arg(long, value_name = "REGEX", allow_hyphen_values = true, value_parser = Regex::new)]
    until: Option<Regex>,
    /// Return 75 as soon as one of its processes listens on this TCP port
    #[arg(long, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..))]
    until_port: Option<u16>,
    /// Return 75 as soon as it prints anything
    #[arg(long)]
    until_output: bool,
}

impl UntilArgs {
    pub fn reason(&self) -> Option<Until> {
        (self.until.clone().map(Until::Line))
            .or(self.until_port.map(Until::Port))
            .or(self.until_output.then_some(Until::Output))
    }
}
