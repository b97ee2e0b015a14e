//! The mirror that both ends of a pod's channel use, between two folders of this machine.

use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use pipe::relay::mirror::{Entry, Mirror, read_entry, write_entry};

use crate::support::{Ran, Scratch};

fn apply(mirror: &mut Mirror, mut bytes: &[u8]) -> io::Result<()> {
    while let Some((entry, path)) = read_entry(&mut bytes)? {
        mirror.apply(entry, &path, &mut bytes)?;
    }
    mirror.settle();
    Ok(())
}

fn copy(from: &mut Mirror, to: &mut Mirror) -> usize {
    let (mut bytes, mut changes) = (Vec::new(), std::collections::VecDeque::from(from.changes().unwrap()));
    while let Some((entry, path)) = changes.pop_front() {
        match entry {
            Entry::Gone => from.send_gone(&path, &mut bytes).unwrap(),
            _ => changes.extend(from.send(&path, &mut bytes).unwrap()),
        }
    }
    apply(to, &bytes).unwrap();
    bytes.len()
}

fn empty_file(path: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    write_entry(&mut bytes, Entry::File, Path::new(path)).unwrap();
    [bytes, vec![0; 4]].concat()
}

#[test]
fn every_kind_of_change_crosses_both_ways() {
    let scratch = Scratch::new();
    scratch.write("0/x/y/file", "one").write("1/seed", "");
    let sh = |script: &str| Ran::from(scratch.command("sh").args(["-ec", script]).output().unwrap()).exits(0).stdout;
    let [mut left, mut right] = ["0", "1"].map(|name| Mirror::new(scratch.path(name)));
    copy(&mut right, &mut left);
    let edits = [
        "true",
        "printf two >x/y/file",
        "chmod +x x/y/file",
        "rm x/y/file; mkdir x/y/file; seq 100000 >x/y/file/inner",
        "mv x/y moved; ln -s /nowhere x/y",
        "rm -r moved x/y; echo plain >moved; mkdir x/y; touch \"x/y/$(printf 'odd\\n\\377')\"",
        "rm -r x; ln -s .. x",
        "rm x seed moved",
    ];
    for (turn, edit) in edits.into_iter().enumerate() {
        sh(&format!("cd {}; {edit}", turn % 2));
        let (from, to) = if turn % 2 == 0 { (&mut left, &mut right) } else { (&mut right, &mut left) };
        copy(from, to);
        let listing =
            |name: &str| sh(&format!("cd {name}; find . -printf '%p %y %m %l\\n' -type f -exec cksum {{}} + | sort"));
        assert_eq!(listing("0"), listing("1"), "after {edit}");
        assert_eq!((copy(from, to), copy(to, from)), (0, 0), "after {edit}");
    }
}

#[test]
fn nothing_is_written_outside_the_root_or_through_a_link() {
    let scratch = Scratch::new();
    scratch.write("outside/kept", "kept").write("root/file", "");
    let mut mirror = Mirror::new(scratch.path("root"));
    for path in ["../outside/new", "a/../../outside/new", scratch.path("outside/new").to_str().unwrap(), "", "a//b"] {
        assert!(apply(&mut mirror, &empty_file(path)).is_err(), "{path}");
    }
    for (target, name) in [("../outside", "one"), ("../outside", "two"), ("../outside/kept", "three")] {
        symlink(target, scratch.path("root").join(name)).unwrap();
    }
    let mut bytes = [empty_file("one/kept"), empty_file("three")].concat();
    write_entry(&mut bytes, Entry::Gone, Path::new("two/kept")).unwrap();
    apply(&mut mirror, &bytes).unwrap();
    assert_eq!((scratch.read("outside/kept"), scratch.read("root/one/kept")), ("kept".into(), String::new()));
    assert_eq!(std::fs::read_dir(scratch.path("outside")).unwrap().count(), 1);
}

#[test]
fn a_cut_connection_leaves_the_old_file() {
    let scratch = Scratch::new();
    scratch.write("file", "old");
    let whole = empty_file("file");
    assert!(apply(&mut Mirror::new(scratch.path("")), &whole[..whole.len() - 1]).is_err());
    assert_eq!(scratch.read("file"), "old");
    assert_eq!(std::fs::read_dir(scratch.path("")).unwrap().count(), 1);
}
