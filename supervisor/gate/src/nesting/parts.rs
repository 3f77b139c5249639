//! Which tasks a caller reaches: its own, and the parts of it.
//!
//! A task that is named inside a tree is a part of the tree's task. Under the task `ci`,
//! `exec --task lint` works in `ci::lint`, so no name leads to a task outside. A tree with no task
//! counts as one with an empty name, whose parts are such as `::lint`.

const MARK: &str = "::";

/// Whether `task` is `whole` or a part of it, at any depth.
pub fn is_within(task: Option<&str>, whole: Option<&str>) -> bool {
    let rest = (task.unwrap_or_default()).strip_prefix(whole.unwrap_or_default());
    // `a:::b` is a part of `a:`, and not of `a`.
    let is_part = |rest: &str| (rest.strip_prefix(MARK)).is_some_and(|it| !it.starts_with(':'));
    rest.is_some_and(|rest| rest.is_empty() || is_part(rest))
}

/// Whether `task` is a part that was begun as `name`.
pub fn is_part_named(task: &str, name: &str) -> bool {
    (task.strip_suffix(name)).is_some_and(|whole| whole.ends_with(MARK))
}

/// The task that `name` means to a caller in the task `own`. It is always within `own`.
pub fn task_inside(own: Option<&str>, name: &str) -> String {
    let own = own.unwrap_or_default();
    if is_within(Some(name), Some(own)) {
        name.to_owned()
    } else if is_part_named(own, name) {
        own.to_owned()
    } else {
        let gap = if name.starts_with(':') { "_" } else { "" };
        format!("{own}{MARK}{gap}{name}")
    }
}

/// `task`, and then each task that it is a part of, innermost first.
pub fn wholes(task: &str) -> impl Iterator<Item = &str> {
    let outer = task.rmatch_indices(MARK).map(|(at, _)| &task[..at]);
    [task].into_iter().chain(outer)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_reaches_only_itself_and_its_parts() {
        for (task, whole, is_reached) in [
            ("a", "a", true),
            ("a::b::c", "a", true),
            ("::b", "", true),
            ("a", "a::b", false),
            ("a::c", "a::b", false),
            ("a", "", false),
            ("", "a", false),
            ("ab", "a", false),
            ("a/b", "a", false),
            ("a:b", "a", false),
            ("a:::b", "a", false),
        ] {
            assert_eq!(is_within(Some(task), Some(whole)), is_reached, "{task}");
            assert_eq!(wholes(task).any(|it| it == whole), is_reached, "{task}");
        }
    }

    #[test]
    fn no_name_leads_out_of_a_task() {
        let pieces = ["", "a", "b", ":", "::"];
        let pairs = pieces.map(|one| pieces.map(|other| format!("{one}{other}")));
        let names = pairs.as_flattened().iter();
        let names = Vec::from_iter(names.flat_map(|pair| pieces.map(|it| format!("{pair}{it}"))));
        for own in &names {
            for name in &names {
                let task = task_inside(Some(own), name);
                assert!(is_within(Some(&task), Some(own)), "{name} in {own}");
                assert_eq!(task_inside(Some(own), &task), task);
            }
        }
    }
}
