//! The tools for jobs. Each runs the verb of the same meaning, for the caller's task.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::caller::Caller;
use super::child;
use super::schema::{
    JobList, JobOutput, JobStatusCall, KillJob, ListJobs, PAGE_BYTES, Page, SendToJob, WaitForJob,
};
use super::wording::name_tools;

pub fn flag(name: &str, value: Option<impl Display>) -> Option<String> {
    value.map(|value| format!("--{name}={value}"))
}

pub fn switch(name: &str, is_on: bool) -> Option<String> {
    is_on.then(|| format!("--{name}"))
}

pub fn seconds_flag(name: &str, seconds: Option<f64>) -> Result<Option<String>> {
    let is_valid = seconds.is_none_or(|seconds| Duration::try_from_secs_f64(seconds).is_ok());
    ensure!(
        is_valid,
        "{} must be a number of seconds, 0 or more",
        name.replace('-', "_")
    );
    Ok(flag(name, seconds))
}

/// The JSON reply of `execgate jobs VERB`.
async fn ask<T: DeserializeOwned>(
    caller: &Caller<'_>,
    verb: &str,
    flags: &[Option<String>],
    operands: &[&str],
) -> Result<T> {
    let mut words = ["jobs", verb, "--json"].map(str::to_owned).to_vec();
    words.extend(flag("task", Some(&caller.task)));
    words.extend(flags.iter().flatten().cloned());
    words.extend(["--"].iter().chain(operands).map(|&word| word.to_owned()));
    let mut reply: Value = child::ask(&words).await?;
    if let Some(Value::String(message)) = reply.get_mut("message") {
        *message = name_tools(message);
    }
    Ok(serde_json::from_value(reply)?)
}

pub async fn list(caller: &Caller<'_>, ListJobs { all }: ListJobs) -> Result<Value> {
    let mut jobs: Vec<Value> = ask(caller, "list", &[switch("own", true)], &[]).await?;
    jobs.retain(|job| all || !job["task"].is_null());
    Ok(json!(JobList { jobs }))
}

pub async fn status(caller: &Caller<'_>, call: JobStatusCall) -> Result<Value> {
    ask(
        caller,
        "status",
        &[flag("since", call.since)],
        &[&call.job_id],
    )
    .await
}

pub async fn wait(caller: &Caller<'_>, call: WaitForJob) -> Result<Value> {
    // Whoever writes a long threshold has a client that waits that long.
    let usual = caller
        .patience()
        .max(caller.written_threshold().unwrap_or(0.0));
    let flags = [
        flag("since", call.since),
        flag("until", call.until),
        flag("until-port", call.until_port),
        switch("until-output", call.until_output),
        seconds_flag("timeout", call.timeout.or(Some(usual)))?,
    ];
    ask(caller, "wait", &flags, &[&call.job_id]).await
}

pub async fn send(caller: &Caller<'_>, call: SendToJob) -> Result<Value> {
    let mut flags = vec![flag("since", call.since)];
    flags.extend(call.keys.iter().map(|key| flag("key", Some(key))));
    let operands: Vec<_> = [&*call.job_id]
        .into_iter()
        .chain(Some(&*call.text).filter(|text| !text.is_empty() || call.keys.is_empty()))
        .collect();
    ask(caller, "send", &flags, &operands).await
}

pub async fn kill(caller: &Caller<'_>, call: KillJob) -> Result<Value> {
    let flags = [
        flag("since", call.since),
        seconds_flag("grace", call.grace)?,
        flag("signal", call.signal),
    ];
    ensure!(
        call.all == call.job_id.is_empty(),
        "give either job_id or all"
    );
    if !call.all {
        return ask(caller, "kill", &flags, &[&call.job_id]).await;
    }
    let flags = [&flags[..], &[switch("own", true)]].concat();
    let jobs = ask(caller, "kill", &flags, &[]).await?;
    Ok(json!(JobList { jobs }))
}

pub async fn output(caller: &Caller<'_>, call: JobOutput) -> Result<Value> {
    // A byte's offset means something in one stream only.
    let is_both = !call.stderr && (call.since.is_some() || call.tail.is_some());
    let stream = if call.stderr { "stderr" } else { "stdout" };
    let flags = [
        switch(stream, !is_both),
        flag("since", call.since),
        flag("offset", Some(call.offset).filter(|&offset| offset > 0)),
        flag("tail", call.tail),
        flag(
            "limit",
            Some(call.limit.unwrap_or(PAGE_BYTES).min(PAGE_BYTES)),
        ),
    ];
    let mut reply: Value = ask(caller, "output", &flags, &[&call.job_id]).await?;
    reply["text"] = reply[stream].take();
    let mut page: Page = serde_json::from_value(reply)?;
    page.stderr = page.stderr.filter(|_| is_both);
    Ok(json!(page))
}
