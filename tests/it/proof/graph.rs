//! `pipe graph`, in each format.

use pipe::diagram;
use unicode_width::UnicodeWidthStr;

use super::{SMALL, built_in, folder, program};
use crate::support::Scratch;

#[test]
fn the_manual_shows_the_small_example_as_it_is_drawn() {
    let drawn = folder(SMALL).pipe(&["graph", "main.toml"]).exits(0).stdout;
    assert!(include_str!("../../../docs/scenarios.md").contains(&drawn), "docs/scenarios.md should show:\n{drawn}");
}

#[test]
fn the_picture_in_the_docs_is_current() {
    let drawn = Scratch::new().pipe(&["graph", "saas", "--format", "svg"]).exits(0).stdout;
    assert!(drawn == include_str!("../../../docs/saas.svg"), "run: pipe graph saas --format svg > docs/saas.svg");
    let edge = r#"data-pipeline="saas" data-from="reviewing" data-to="building" data-rule="next" data-index="0""#;
    assert!(
        drawn.contains(edge) && drawn.contains(r#"class="phase agent" data-pipeline="saas" data-phase="building""#)
    );
}

#[test]
fn built_in_pipelines_fit_and_show_every_phase() {
    for (file, _) in pipe::load::builtin::files("pipelines").filter(|(file, _)| !file.contains('/')) {
        let program = built_in(&file, None);
        for width in [80, 100] {
            let drawn = pipe::text::plain(&diagram::text(&program, width));
            assert!(drawn.lines().all(|line| line.width() <= width), "{width} columns:\n{drawn}");
            for phase in program.pipelines.iter().flat_map(|pipeline| &pipeline.phases) {
                assert!(drawn.contains(&phase.names[0]), "{}:\n{drawn}", phase.names[0]);
            }
        }
    }
}

#[test]
fn hostile_labels_stay_text() {
    let hostile = r#"<script>\"]; x -> y [\\ \u001b[2J%%{init}%% `a` &amp; \uffff 日本語\n end"#;
    let text = format!(
        "name = 'main'\ndescription = \"{hostile}\"\nstart = 'a'\n[phases]\ndone = {{ end = 'success' }}
         a = {{ run = \"{hostile}\", next = [{{ to = 'a', when = \"outputs.x == '\\\"<b>|'\" }}, {{ to = 'done' }}] }}"
    );
    let program = program(&folder(&text));
    let svg = diagram::svg(&program);
    assert!(svg.contains("&lt;script&gt;&quot;]") && svg.contains("&amp;amp;"), "{svg}");
    assert!(!svg.contains(['\u{1b}', '\u{ffff}']) && !svg.contains("<script") && !svg.contains("<b>"));

    let dot = diagram::dot(&program);
    assert!(dot.contains(r#"<script>\"]; x -> y [\\ "#), "{dot}");
    assert!(dot.lines().all(|line| [0, 2].contains(&line.replace(r"\\", "").replace("\\\"", "").matches('"').count())));

    let mermaid = diagram::mermaid(&program).replace("<br>", " ");
    assert!(mermaid.contains("#60;script#62;#34;") && !mermaid.contains(['<', '%', '`', '&', '\u{1b}']), "{mermaid}");

    let coloured = diagram::text(&program, 100);
    assert!(!coloured.contains("\u{1b}[2J"));
    // Wide letters leave the box's right border straight.
    let drawn = pipe::text::plain(&coloured);
    let border = |line: &str| line.rfind('│').map(|at| line[..at].width());
    let rows: Vec<_> = drawn.lines().filter(|line| line.starts_with(" │") && line.ends_with('│')).collect();
    assert!(
        rows.iter().any(|row| row.contains('日')) && rows.iter().all(|row| border(row) == border(rows[0])),
        "{drawn}"
    );
}

#[test]
fn a_pipeline_that_fails_its_proof_is_still_drawn() {
    let scratch =
        folder("name = 'main'\nstart = 'a'\n[phases]\na = { role = 'worker', next = 'a' }\nb = { end = 'success' }");
    scratch.pipe(&["check", "main.toml"]).exits(2);
    scratch.pipe(&["graph", "main.toml"]).exits(0).says("◄").says("✓ success");
}
