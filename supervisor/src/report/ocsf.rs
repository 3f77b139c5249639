//! An audit entry as an event of the Open Cybersecurity Schema Framework.

use execgate_gate::decide::DecidedAt;
use execgate_policy::base_name;
use serde_json::{Value, json};

use crate::store::audit::{AuditEntry, LoggedVerdict};

const SCHEMA_VERSION: &str = "1.6.0";

/// A member of one of the schema's enumerations, with its caption.
type Captioned = (u32, &'static str);

const SYSTEM: Captioned = (1, "System Activity");
const IDENTITY: Captioned = (3, "Identity & Access Management");
const FILE_ACTIVITY: Captioned = (1001, "File System Activity");
const PROCESS_ACTIVITY: Captioned = (1007, "Process Activity");
const ENTITY_MANAGEMENT: Captioned = (3004, "Entity Management");
const LAUNCH: Captioned = (1, "Launch");
const READ: Captioned = (2, "Read");
const UPDATE: Captioned = (3, "Update");
const ALLOWED: Captioned = (1, "Allowed");
const DENIED: Captioned = (2, "Denied");
const OBSERVED: Captioned = (3, "Observed");
const MODIFIED: Captioned = (4, "Modified");
const INFORMATIONAL: Captioned = (1, "Informational");
const LOW: Captioned = (2, "Low");
const MEDIUM: Captioned = (3, "Medium");
const HIGH: Captioned = (4, "High");
const UNKNOWN: u32 = 0;
const REGULAR_FILE: u32 = 1;
const OTHER: u32 = 99;

pub fn event(entry: &AuditEntry) -> Value {
    let (action, disposition, severity) = match entry.verdict {
        LoggedVerdict::Allow => (ALLOWED, ALLOWED, INFORMATIONAL),
        LoggedVerdict::Warn => (OBSERVED, (17, "Logged"), LOW),
        LoggedVerdict::Deny if entry.task_ended => (DENIED, (2, "Blocked"), HIGH),
        LoggedVerdict::Deny => (DENIED, (2, "Blocked"), MEDIUM),
        LoggedVerdict::Ask => (OBSERVED, (23, "Challenge"), LOW),
        LoggedVerdict::Approve => (ALLOWED, (8, "Approved"), LOW),
        LoggedVerdict::Reject => (DENIED, (25, "Rejected"), MEDIUM),
        LoggedVerdict::Reset => (MODIFIED, (21, "Reset"), LOW),
        LoggedVerdict::Undo => (MODIFIED, (9, "Restored"), LOW),
    };
    let (category, class, activity, mut event) = subject(entry);
    let writer = &entry.writer;
    let common = json!({
        "category_uid": category.0, "category_name": category.1,
        "class_uid": class.0, "class_name": class.1,
        "activity_id": activity.0, "activity_name": activity.1,
        "type_uid": class.0 * 100 + activity.0,
        "type_name": format!("{}: {}", class.1, activity.1),
        "action_id": action.0, "action": action.1,
        "disposition_id": disposition.0, "disposition": disposition.1,
        "severity_id": severity.0, "severity": severity.1,
        "time": entry.time.as_millisecond(),
        "message": entry.message,
        "metadata": {
            "version": SCHEMA_VERSION,
            "profiles": ["host", "security_control"],
            "product": {"name": "execgate", "vendor_name": "execgate", "version": writer.execgate_version},
            "correlation_uid": entry.task,
            "event_code": entry.verdict,
            "is_truncated": entry.truncated.then_some(true),
        },
        "device": {"type_id": UNKNOWN, "hostname": writer.host.as_deref().unwrap_or("unknown")},
        "policy": {"uid": entry.policy, "name": entry.rule},
        "unmapped": {
            "layer": entry.layer,
            "workspace": entry.workspace,
            "command": entry.command,
            "command_key": entry.command_key,
            "id": entry.id,
            "by": entry.by,
            "unverified": entry.unverified.then_some(true),
            "task_ended": entry.task_ended.then_some(true),
            "lost_before": (entry.lost_before > 0).then_some(entry.lost_before),
        },
    });
    for (key, value) in common.as_object().into_iter().flatten() {
        event[key] = value.clone();
    }
    event["actor"]["app_name"] = "execgate".into();
    event["actor"]["user"] = json!(writer.user.as_ref().map(|name| json!({"name": name})));
    drop_nulls(&mut event);
    event
}

/// The category, class and activity, and the attributes that only that class has.
fn subject(entry: &AuditEntry) -> (Captioned, Captioned, Captioned, Value) {
    let entity = |kind: &str, uid: &Option<String>, data: Value| {
        let uid = uid.as_deref().unwrap_or("unknown");
        let entity = json!({"type_id": OTHER, "type": kind, "uid": uid, "data": data});
        (
            IDENTITY,
            ENTITY_MANAGEMENT,
            UPDATE,
            json!({"entity": entity}),
        )
    };
    let file =
        |path: &str, kind: u32| json!({"name": base_name(path), "path": path, "type_id": kind});
    let program = entry
        .program
        .as_deref()
        .filter(|path| path.starts_with('/'));
    let mut process = json!({
        "pid": entry.pid,
        // The schema wants an id of some kind.
        "uid": entry.pid.is_none().then_some("unknown"),
        "file": program.map(|path| file(path, REGULAR_FILE)),
        "working_directory": entry.cwd,
    });
    if entry.verdict == LoggedVerdict::Reset {
        entity("Task", &entry.task, Value::Null)
    } else if entry.verdict == LoggedVerdict::Undo {
        entity("Step", &entry.id, json!({"paths": entry.argv}))
    } else if entry.layer == Some(DecidedAt::File) {
        let changed = file(entry.argv.first().map_or("", String::as_str), UNKNOWN);
        let attributes = json!({"file": changed, "actor": {"process": process}});
        let is_read = entry
            .rule
            .as_deref()
            .is_some_and(execgate_policy::HiddenFiles::is_rule);
        (
            SYSTEM,
            FILE_ACTIVITY,
            if is_read { READ } else { UPDATE },
            attributes,
        )
    } else {
        process["name"] = entry.name().into();
        process["cmd_line"] = entry.invocation().into();
        let parent = entry.parent.map(|pid| json!({"pid": pid}));
        let attributes = json!({"process": process, "actor": {"process": parent}});
        (SYSTEM, PROCESS_ACTIVITY, LAUNCH, attributes)
    }
}

/// The schema has no null: what is not known is left out.
fn drop_nulls(value: &mut Value) {
    if let Value::Object(members) = value {
        members.retain(|_, member| !member.is_null());
        members.values_mut().for_each(drop_nulls);
    }
}
