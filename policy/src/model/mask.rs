//! A mask, such as `[hidden:API_KEY]`, which the agent is shown in place of a secret.

use super::matched_rule::{MatchedRule, ids};

/// What comes before the secret's name in a mask.
pub const MASK_START: &str = "[hidden:";

/// Each mask in `text`: where it starts, and the name in it.
pub fn masks_in(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.match_indices(MASK_START).filter_map(|(at, _)| {
        let rest = &text[at + MASK_START.len()..];
        let (name, end) = rest.split_at(rest.find(['[', ']'])?);
        end.starts_with(']').then_some((at, name))
    })
}

impl MatchedRule {
    /// The id of [`Self::of_mask`].
    pub const MASK: &str = ids::MASK;

    /// The refusal of `argv`, which would write or use the mask of the secret `name`.
    pub fn of_mask(name: &str, argv: &[String]) -> Self {
        let message = format!(
            "{MASK_START}{name}] is a mask and not the secret, so this would replace a real value with a \
             useless one. Leave the secret's line as it is and change only the others, or use the variable, \
             as in \"${name}\" after `set -a; . \"$PWD/.env\"`."
        );
        Self::new(Self::MASK, &message, argv)
    }
}
