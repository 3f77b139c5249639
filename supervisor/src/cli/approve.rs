//! `execgate approve`: say yes to a question.

use anyhow::Result;

use super::approvals::{answer_as, own_store};
use crate::output::printer::print;
use crate::store::approvals::Choice;

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// The id from the refusal, or from `approvals list`
    id: String,
    /// How often the same words may run in the same folder, with the same target
    #[arg(long = "for", value_enum, default_value_t = ApprovalExtent::Once)]
    extent: ApprovalExtent,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum ApprovalExtent {
    /// One time, within an hour
    Once,
    /// Any number of times in the task that asked, within a day
    Task,
}

pub fn main(args: ApproveArgs) -> Result<u8> {
    let choice = match args.extent {
        ApprovalExtent::Once => Choice::Once,
        ApprovalExtent::Task => Choice::Task,
    };
    let answer = answer_as("approve", choice, None);
    let remark = answer.remark().to_owned();
    let record = own_store()?.answer(&args.id, answer)?;
    print(&format!("{}{remark}\n", record.shown.summary())).map(|()| 0)
}
