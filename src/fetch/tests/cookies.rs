use super::*;
use crate::fetch::cookies::Jar;

fn set(jar: &Jar, from: &str, line: &str) {
    jar.receive(&url(from), &headers(&[("set-cookie", line)]));
}

fn sent(jar: &Jar, to: &str) -> String {
    let mut headers = headers(&[]);
    jar.add_to(&mut headers, &url(to));
    let line = headers.get("cookie").map(|line| line.as_bytes().to_vec());
    String::from_utf8(line.unwrap_or_default()).unwrap()
}

#[test]
fn cookies_go_by_domain_path_and_scheme_with_longer_paths_first() {
    let (jar, from) = (Jar::default(), "https://www.shop.test/a/b");
    set(&jar, from, "host=1; Path=/");
    set(&jar, from, "wide=1; Path=/; Domain=.Shop.test");
    set(&jar, from, "deep=1");
    set(&jar, from, "safe=1; Path=/; Secure");
    set(&jar, from, "alien=1; Domain=other.test");
    assert_eq!(sent(&jar, from), "deep=1; host=1; wide=1; safe=1");
    assert_eq!(sent(&jar, "http://www.shop.test/ab"), "host=1; wide=1");
    assert_eq!(sent(&jar, "https://img.shop.test/a/"), "wide=1");
    assert_eq!(sent(&jar, "https://other.test/a/"), "");
}

#[test]
fn a_public_suffix_takes_no_cookie() {
    let jar = Jar::default();
    set(&jar, "http://a.co.uk/", "x=1; Domain=co.uk");
    set(&jar, "http://a.github.io/", "x=1; Domain=github.io");
    assert_eq!(jar.save_if_changed(), None);
    set(&jar, "http://localhost/", "x=1; Domain=localhost");
    assert_eq!(sent(&jar, "http://localhost/"), "x=1");
}

#[test]
fn a_cookie_is_replaced_in_place_and_deleted_by_expiry() {
    let (jar, site) = (Jar::default(), "http://shop.test/");
    for line in ["a=1", "b=1", "c=1", "d=1", "a=2", "b=; Max-Age=0"] {
        set(&jar, site, line);
    }
    set(&jar, site, "c=; expires=Thu, 01-Jan-1970 00:00:01 GMT");
    assert_eq!(sent(&jar, site), "a=2; d=1");
}

#[test]
fn a_value_goes_back_byte_for_byte_after_a_save_too() {
    let (jar, site) = (Jar::default(), "http://shop.test/");
    for line in [
        "a=voilà",
        "b=\"x y\"",
        "c=%41=,; Max-Age=99999999999999999999",
    ] {
        set(&jar, site, line);
    }
    let restored = Jar::default();
    restored.restore(&jar.save_if_changed().unwrap());
    assert_eq!(sent(&restored, site), "a=voilà; b=\"x y\"; c=%41=,");
    set(&jar, site, "a=voilà");
    assert_eq!(jar.save_if_changed(), None);
}

#[test]
fn a_given_cookie_stays_with_its_host_and_port() {
    let jar = Jar::default();
    let give = |value: &str| jar.give(&url("http://shop.test/a/b"), &[("id".into(), value.into())]);
    give("7").unwrap();
    assert_eq!(sent(&jar, "http://shop.test/"), "id=7");
    assert_eq!(sent(&jar, "https://shop.test/"), "id=7");
    assert_eq!(sent(&jar, "http://shop.test:81/"), "");
    assert_eq!(sent(&jar, "http://a.shop.test/"), "");
    for value in ["7; admin=1", "7\r\nX: 1"] {
        assert!(!give(value).unwrap_err().message.contains('7'));
    }
}

#[test]
fn a_requests_cookie_header_wins_over_the_jar() {
    let (jar, site) = (Jar::default(), "http://shop.test/");
    set(&jar, site, "a=jar");
    set(&jar, site, "b=jar");
    let mut own = headers(&[("cookie", "z=1; a=own")]);
    jar.add_to(&mut own, &url(site));
    assert_eq!(own["cookie"], "z=1; a=own; b=jar");
}

#[test]
fn the_jar_is_bounded_and_keeps_what_is_in_use() {
    let (jar, site) = (Jar::default(), "http://shop.test/");
    set(&jar, site, &format!("big={}", "x".repeat(4096)));
    assert_eq!(sent(&jar, site), "");
    jar.give(&url(site), &[("id".into(), "7".into())]).unwrap();
    (0..300).for_each(|n| set(&jar, site, &format!("c{n}=1")));
    let line = sent(&jar, site);
    assert_eq!(line.split("; ").count(), 180);
    assert!(line.starts_with("id=7; ") && line.ends_with("c299=1"));

    for n in 0..5000 {
        set(&jar, &format!("http://s{n}.test/"), "a=1");
        if n % 1000 == 0 {
            sent(&jar, site);
        }
    }
    assert_eq!(sent(&jar, "http://s0.test/"), "");
    assert_eq!(sent(&jar, site), line);
}

#[test]
fn a_jar_for_each_request_is_saved_once_and_none_is_lost() {
    let (jar, site) = (Jar::default(), "http://shop.test/");
    let (other, mut journal, mut snapshot) = (Jar::default(), Vec::new(), None);
    jar.share();
    let mut batch = || {
        snapshot = jar.save_if_changed().or(snapshot.take());
        assert!(snapshot.as_ref().is_some_and(|it| it.len() < 50_000));
        jar.newly_shelved(|name, packed| journal.push((name.to_owned(), packed.to_owned())));
        jar.news().inspect(|news| other.take_news(news));
    };
    let named = |jar: &Jar, n: usize| jar.named(&n.to_string().into());
    for n in 0..3000 {
        set(&named(&jar, n), site, &format!("id={n}"));
        named(&jar, n + 10_000);
        if n % 500 == 499 {
            batch();
        }
    }
    set(&named(&jar, 0), site, "id=; Max-Age=0");
    (1..3000).for_each(|n| drop(sent(&named(&jar, n), site)));
    set(&named(&jar, 1), site, "id=new");
    batch();
    assert_eq!(journal.len(), 3001);

    let (resumed, welcomed) = (Jar::default(), Jar::default());
    resumed.restore(&snapshot.unwrap());
    (journal.iter()).for_each(|(name, packed)| resumed.reshelve(name, packed));
    welcomed.restore(&jar.save());
    for jar in [jar, other, resumed, welcomed] {
        for n in (0..3000).rev() {
            let wanted = match n {
                0 => String::new(),
                1 => "id=new".into(),
                _ => format!("id={n}"),
            };
            assert_eq!(sent(&named(&jar, n), site), wanted);
        }
    }
}
