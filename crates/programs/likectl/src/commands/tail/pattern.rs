//! Checks a pattern first, because RabbitMQ accepts any text and a wrong one just matches nothing.

use crate::console::UsageError;

const EVENTS: [&str; 2] = ["changed", "count"];
/// As many as a routing key has. More could only be `#`, which multiplies the broker's work.
const MAX_WORDS: usize = 3;

/// Refuses a pattern that no event of these actions can match.
pub fn check(pattern: &str, actions: &[&str]) -> Result<(), UsageError> {
    let fits = |pattern: &str| {
        let words: Vec<_> = pattern.split('.').collect();
        let fits_action = |action: &&str| {
            EVENTS.into_iter().any(|event| {
                let key: Vec<_> = action.split('.').chain([event]).collect();
                matches(&words, &key)
            })
        };
        words.len() <= MAX_WORDS && actions.iter().any(fits_action)
    };
    if fits(pattern) {
        return Ok(());
    }
    let longer = format!("{pattern}.#");
    let advice = match fits(&longer) {
        true => format!("did you mean {longer:?}?"),
        false => format!(
            "give at most {MAX_WORDS} words, as KIND.ACTION.changed or KIND.ACTION.count, with * \
             for one whole word or # for any number. The actions are {}",
            actions.join(", ")
        ),
    };
    Err(UsageError(format!("bad pattern {pattern:?}: {advice}")))
}

/// The rule of a topic exchange.
fn matches(pattern: &[&str], key: &[&str]) -> bool {
    match (pattern, key) {
        ([], []) => true,
        (["#", rest @ ..], _) => (0..=key.len()).any(|skip| matches(rest, &key[skip..])),
        ([word, rest @ ..], [first, key @ ..]) => {
            (*word == "*" || word == first) && matches(rest, key)
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::check;

    const ACTIONS: [&str; 2] = ["post.like", "user.follow"];

    #[test]
    fn a_pattern_that_some_event_matches_is_taken() {
        for pattern in "# #.count post.# *.*.* *.follow.changed #.like.# post.like.count".split(' ')
        {
            assert!(check(pattern, &ACTIONS).is_ok(), "{pattern}");
        }
    }

    #[test]
    fn any_other_is_refused_with_advice() {
        let refusal = |pattern: &str| check(pattern, &ACTIONS).unwrap_err().0;
        for short in ["post", "post.like", "post.*", "*"] {
            assert!(refusal(short).contains(&format!("mean \"{short}.#\"")));
        }
        let long = "a".repeat(300);
        let wrong = "po* post..count post.follow.* Post.# *.*.counts #.#.#.#".split(' ');
        for pattern in wrong.chain(["", &long]) {
            assert!(refusal(pattern).ends_with("post.like, user.follow"));
        }
    }
}
