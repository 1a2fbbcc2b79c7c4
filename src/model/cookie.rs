//! What a cookie that a spider or a caller gives may hold.

/// Refuses one that would become several, or break out of its header.
pub fn check_cookies(cookies: &[(String, String)]) -> Result<(), String> {
    let breaks_out = |text: &str| text.contains(|c: char| c == ';' || c.is_control());
    for (name, value) in cookies {
        if breaks_out(name) || breaks_out(value) {
            return Err(format!(
                "cookie {name:?} holds a semicolon or a control character"
            ));
        }
        if name.trim().is_empty() || name.contains('=') {
            return Err(format!("cookie {name:?} needs a name, without ="));
        }
    }
    Ok(())
}
