//! A task's story as JSON, which like the other forms starts with what was lost.

use execgate_undo::verbs::Lost;
use serde::Serialize;

use super::losses;
use super::story::TaskStory;
use crate::output::text::json_line;

#[derive(Serialize)]
struct JsonStory<'a> {
    lost: Vec<JsonLoss<'a>>,
    #[serde(flatten)]
    story: &'a TaskStory,
}

#[derive(Serialize)]
struct JsonLoss<'a> {
    #[serde(flatten)]
    lost: &'a Lost,
    undo: Option<String>,
}

pub fn as_json(story: &TaskStory) -> serde_json::Result<String> {
    let groups = losses::fold(&story.lost, story.folder());
    let each = groups.iter().flat_map(|group| group.unfolded());
    let lost = each.map(|one| JsonLoss {
        lost: one.first(),
        undo: one.undo_line(None).ok(),
    });
    let lost = lost.collect();
    json_line(&JsonStory { lost, story })
}
