//! The one way in which times are shown, and read back from a person.

use jiff::civil::{DateTime, Time};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

/// The local time, with its date unless that is today: `14:02:07`, or `2027-01-05 02:00:30`.
pub fn clock(time: Timestamp) -> String {
    let now = ZonedDateTime::now();
    let local = time.to_zoned_datetime(now.time_zone().clone());
    let format = if local.date() == now.date() {
        "%H:%M:%S"
    } else {
        "%Y-%m-%d %H:%M:%S"
    };
    local.strftime(format).to_string()
}

/// Such as `14:02:07 (3 min ago)`.
pub fn clock_and_age(time: Timestamp) -> String {
    let age = match Timestamp::now().duration_since(time).as_secs() {
        ..60 => "just now".to_owned(),
        seconds @ ..7200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3600),
        seconds => format!("{} days ago", seconds / 86_400),
    };
    format!("{} ({age})", clock(time))
}

/// Reads an age such as `90m`, a date with its time, or a time of day, which means its last coming.
pub fn parse_moment(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let units = [("s", 1), ("m", 60), ("h", 60 * 60), ("d", 24 * 60 * 60)];
    let seconds = |(unit, each): (&str, i64)| {
        i64::from(text.strip_suffix(unit)?.parse::<u32>().ok()?).checked_mul(each)
    };
    if let Some(seconds) = units.into_iter().find_map(seconds) {
        return now
            .timestamp()
            .checked_sub(SignedDuration::from_secs(seconds))
            .ok();
    }
    // Bare digits would read as a time too, and are more likely a mark.
    text.contains([':', '-']).then_some(())?;
    if let Ok(exact) = text.parse() {
        return Some(exact);
    }
    let local = text.parse::<DateTime>().ok().or_else(|| {
        let time = Time::strptime("%H:%M:%S", text)
            .or_else(|_| Time::strptime("%H:%M", text))
            .ok()?;
        let day = if time <= now.time() {
            now.date()
        } else {
            now.date().yesterday().ok()?
        };
        Some(day.to_datetime(time))
    })?;
    Some(
        local
            .to_zoned_datetime(now.time_zone().clone())
            .ok()?
            .timestamp(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn moments_are_read_in_the_local_zone() {
        let now: ZonedDateTime = "2027-01-05T09:00:00+02:00[+02:00]".parse().unwrap();
        let read = |text| parse_moment(text, &now).map(|time| time.to_string());
        for (text, expected) in [
            ("90m", "2027-01-05T05:30:00Z"),
            ("2d", "2027-01-03T07:00:00Z"),
            ("02:00", "2027-01-05T00:00:00Z"),
            ("2:00", "2027-01-05T00:00:00Z"),
            ("23:30:10", "2027-01-04T21:30:10Z"),
            ("2027-01-05 02:00:30", "2027-01-05T00:00:30Z"),
            ("2027-01-05", "2027-01-04T22:00:00Z"),
            ("2027-01-05T02:00:30Z", "2027-01-05T02:00:30Z"),
        ] {
            assert_eq!(read(text).as_deref(), Some(expected), "{text}");
        }
        for text in ["prompt-3", "12", "m", "25:00", "1rqtkydpdd"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
