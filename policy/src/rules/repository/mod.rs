//! The git repositories that rules speak of.

mod reftable;

use std::path::{Path, PathBuf};

use self::reftable::Reftables;
use super::truth::Truth;
use crate::model::{Context, Entry, Host, bytes, paths};
use crate::programs::invocation::Invocation;
use crate::syntax::words::{Arg, Cwd};

/// The variables that point git at another repository, with the options that do the same.
pub(crate) const GIT_VARIABLES: [(&str, &str); 2] =
    [("GIT_DIR", "--git-dir"), ("GIT_WORK_TREE", "--work-tree")];

/// The roots of the repositories that enclose `folder`, nearest first.
fn roots_above<'a>(folder: &'a Path, host: &'a dyn Host) -> impl Iterator<Item = &'a Path> {
    let is_root = |root: &&Path| host.entry(&root.join(".git")).is_some();
    folder.ancestors().filter(is_root)
}

/// The roots of the repositories that hold the user's work: those around the workspace or the
/// working folder. A clone in a temp folder, or inside the workspace's repository, is disposable.
fn work_trees(context: &Context) -> Vec<PathBuf> {
    let host = context.host;
    let mut roots: Vec<_> = roots_above(context.workspace, host)
        .map(Path::to_owned)
        .collect();
    let is_covered = |cwd: &PathBuf| roots.iter().any(|root| cwd.starts_with(root));
    if let Some(cwd) = host.cwd().filter(|cwd| !is_covered(cwd)) {
        let lasting = roots_above(&cwd, host).filter(|root| !paths::is_scratch(root, context));
        roots.extend(lasting.last().map(Path::to_owned));
    }
    roots
}

/// Where the `.git` file of a linked worktree or a submodule leads: its own folder, then the one
/// that it shares.
fn linked_folders(root: &Path, host: &dyn Host) -> Vec<PathBuf> {
    let named_in = |folder: &Path, file: &str, prefix: &str| {
        let file = folder.join(file);
        matches!(host.entry(&file)?, Entry::File { .. }).then_some(())?;
        let text = host.read_text(&file)?;
        let path = text.strip_prefix(prefix)?.trim();
        Some(paths::resolve(host, folder, Path::new(path), true))
    };
    let own = named_in(root, ".git", "gitdir:");
    let shared = own.as_ref().and_then(|own| named_in(own, "commondir", ""));
    own.into_iter().chain(shared).collect()
}

/// `$REPOSITORY`: the work trees, with the main one of a linked worktree.
pub(super) fn roots(context: &Context) -> Vec<PathBuf> {
    let mut roots = work_trees(context);
    let linked = roots
        .iter()
        .flat_map(|root| linked_folders(root, context.host));
    let main = |folder: PathBuf| match folder.parent().filter(|_| folder.ends_with(".git")) {
        Some(root) => root.to_owned(),
        None => folder,
    };
    let linked: Vec<_> = linked.map(main).collect();
    roots.extend(linked);
    roots
}

/// The `.git` of the workspace and of each work tree, and the folders that they lead to.
pub(super) fn git_folders(context: &Context) -> Vec<PathBuf> {
    let mut roots = work_trees(context);
    if !roots.iter().any(|root| root == context.workspace) {
        roots.push(context.workspace.to_owned());
    }
    roots
        .iter()
        .flat_map(|root| git_folders_of(root, context.host))
        .collect()
}

fn git_folders_of(root: &Path, host: &dyn Host) -> Vec<PathBuf> {
    let mut folders = linked_folders(root, host);
    folders.push(root.join(".git"));
    folders
}

/// Whether a file lies in a repository that encloses the workspace.
pub(super) fn is_in_own_repository(file: &Path, context: &Context) -> bool {
    // A home folder under git is a collection of settings, with the user's tools in it.
    let holds_home = |root: &Path| context.home.is_some_and(|home| home.starts_with(root));
    roots_above(context.workspace, context.host)
        .any(|root| file.starts_with(root) && !holds_home(root))
}

/// Whether git would act on a repository in a temp folder that is not the workspace.
pub(super) fn acts_on_temp_clone(git: &Invocation) -> Truth {
    let context = git.context;
    let sets_work_tree = |arg: &Arg| arg.text.to_lowercase().contains("core.worktree");
    if git.is_remote || git.args.iter().any(sets_work_tree) {
        return Truth::No;
    }
    let folder = git.working_folder();
    let [git_folder, work_tree] = GIT_VARIABLES.map(|(variable, option)| {
        let by_option = git
            .parsed()
            .flag(option)
            .and_then(|flag| flag.value(git.args));
        let in_text = || {
            Some(
                git.variables
                    .iter()
                    .find(|(name, _)| *name == variable)?
                    .1
                    .clone(),
            )
        };
        let inherited = || Some(Arg::plain(&bytes::encode(&context.host.var_os(variable)?)));
        let given = by_option.or_else(in_text).or_else(inherited);
        given
            .filter(|path| !path.text.is_empty())
            .map(|path| folder.join(&path, context))
    });
    let test = |place: &Cwd| match place.path(context) {
        Some(path) => Truth::of(
            is_disposable(&paths::real(context.host, &path), context),
            false,
        ),
        None => Truth::Maybe,
    };
    // With only a git folder given, the working folder is the work tree.
    let by_folder = match (&git_folder, &work_tree) {
        (Some(_), Some(_)) => Truth::Yes,
        (None, _) | (_, None) => test(&folder),
    };
    git_folder
        .iter()
        .chain(&work_tree)
        .map(test)
        .fold(by_folder, Truth::min)
}

fn is_disposable(folder: &Path, context: &Context) -> bool {
    let root = roots_above(folder, context.host).next().unwrap_or(folder);
    let around_workspace = roots_above(context.workspace, context.host);
    let lasting: Vec<&Path> = around_workspace
        .chain([context.workspace])
        .chain(context.home)
        .collect();
    paths::temp_folders(context).any(|temp| {
        let overlaps = |own: &&Path| {
            own.starts_with(root) || (root.starts_with(own) && !temp.starts_with(own))
        };
        root.starts_with(&temp) && root != temp && !lasting.iter().any(overlaps)
    })
}

/// Whether the operands after the first `taken` name files, as git reads them, and not only a commit.
pub(super) fn names_files(git: &Invocation, taken: usize) -> Truth {
    let host = git.context.host;
    let word = match git.parsed().operands.get(taken..).unwrap_or_default() {
        [] => return Truth::No,
        [only] if git.args[only.at - 1].text != "--" => &git.args[only.at],
        _ => return Truth::Yes,
    };
    if word.text.starts_with(':') || word.text.contains(['*', '?', '[']) {
        return Truth::Yes;
    }
    let Some(folder) = git
        .working_folder()
        .path(git.context)
        .filter(|_| word.is_known())
    else {
        return Truth::of(word.text == ".", true);
    };
    let root = roots_above(&folder, host).next().unwrap_or(&folder);
    let file = paths::tidy(&folder.join(bytes::to_path(&word.text)));
    let guesses = !git.args.iter().any(|arg| arg.text == "--no-guess");
    let is_ref = |git_folder: &PathBuf| is_ref(&word.text, git_folder, guesses, host);
    Truth::of(
        host.entry(&file).is_some() && !git_folders_of(root, host).iter().any(is_ref),
        false,
    )
}

/// Whether git takes `name` for a branch or a tag, which it tries before a file of that name. If it
/// `guesses`, so it does for a branch that just one remote has.
fn is_ref(name: &str, git_folder: &Path, guesses: bool, host: &dyn Host) -> bool {
    if name
        .split('/')
        .any(|part| part.is_empty() || part.starts_with('.'))
    {
        return false;
    }
    let text = |file: &str| host.read_text(&git_folder.join(file)).unwrap_or_default();
    let (packed, config) = (text("packed-refs"), text("config"));
    let is_file = |path: String| {
        let entry = host.entry(&git_folder.join(bytes::to_path(&path)));
        matches!(entry, Some(Entry::File { .. }))
    };
    let reftables = Reftables::of(git_folder, host);
    // Only the start of a long packed-refs or reftable is read. A ref's log and a branch's settings
    // go when it goes, so they show it too.
    let exists = |short: String| {
        let full = format!("refs/{short}");
        packed.split_whitespace().any(|listed| listed == full)
            || reftables.has(&full)
            || is_file(format!("logs/{full}"))
            || is_file(full)
    };
    let mut lines = config.lines();
    let remotes = (lines.clone()).filter_map(|it| it.strip_prefix("[remote \"")?.split('"').next());
    let having_it = remotes.filter(|remote| exists(format!("remotes/{remote}/{name}")));
    ["heads", "tags", "remotes"]
        .iter()
        .any(|kind| exists(format!("{kind}/{name}")))
        || lines.any(|line| line == format!("[branch \"{name}\"]"))
        || (guesses && having_it.count() == 1)
}
