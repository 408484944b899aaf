from html.parser import HTMLParser

import pytest

import paddock


def test_state_lasts_and_a_failure_is_a_result(box):
    box.code("kept = 41")
    failed = box.code("print('before'); 1 / 0")
    assert (failed.ok, failed.stdout, failed.error.name, failed.value) == (False, "before\n", "ZeroDivisionError", None)
    assert box.code("kept + 1", check=True).text == "42"
    with pytest.raises(paddock.CellFailedError, match="ZeroDivisionError: division by zero"):
        failed.check()


def test_a_table_with_odd_values(box):
    cell = box.code('import pandas as p; p.DataFrame({"v": [2.5, float("nan"), float("-inf")]})')
    assert [row["v"] for row in cell.tables[0].records()] == [2.5, "NaN", "-Infinity"]
    assert cell.stderr == "" and cell.value.table.total_rows == 3


def test_outputs_come_in_order_with_a_chart(box, tmp_path):
    seen, errors = [], []
    cell = box.code(
        "import sys, matplotlib.pyplot as plt; print('a\\u2028b', flush=True); print('e', file=sys.stderr)\n"
        "plt.figure(figsize=(1, 1)); plt.bar(['x', 'y'], [1, 2]); plt.title('T'); plt.show(); 7",
        on_stdout=seen.append,
        on_stderr=errors.append,
        on_result=seen.append,
    )
    assert "".join(seen[:-2]) == "a\u2028b\n" and seen[-2:] == cell.results and "".join(errors) == "e\n"
    assert [(point.x, point.y) for point in cell.charts[0].series[0].points] == [("x", 1), ("y", 2)]
    cell.images[0].save(tmp_path / "chart.png")
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")


def test_a_bash_context_survives_exit(box):
    def bash(code):
        return box.code(code, language="bash")

    assert bash("wc -l <<END\none\nEND").stdout == "1\n"
    assert bash("touch kept; echo next").stdout == "next\n"
    assert bash("exit 5").exit_code == 5
    assert bash("ls kept").stdout == "kept\n"


def test_contexts(box, name):
    made = box.contexts.create(name, language="bash", cwd="/tmp", env={"A": "1"})
    assert box.code("mark=yes; echo $PWD $A$B", context=name, env={"B": "2"}).stdout == "/tmp 12\n"
    assert box.contexts.restart(name).pid != made.pid
    assert box.code("echo ${mark-gone}", context=made.id).stdout == "gone\n"
    box.contexts.delete(name)
    assert made.id not in [context.id for context in box.contexts.list()]


def test_interrupting(box):
    with box.start_code("import time; mark = 1; print('began', flush=True); time.sleep(600)") as cell:
        assert next(box.cell(cell.id).stream()).stdout.startswith("began")
        assert cell.refresh().state == "running"
    assert cell.wait().error.name == "Interrupted"
    assert box.code("time.sleep(600)", timeout=0.05).timed_out
    assert box.code("mark").text == "1"


def test_notebook_output_cannot_run_sandbox_scripts(box):
    hostile = '"></iframe></pre><script>alert(1)</script><img src=x onerror=alert(1)>'
    cell = box.code(
        f"from IPython.display import *; import pandas; evil = {hostile!r}; print(evil)\n"
        "for kind in 'text/html', 'image/svg+xml', 'text/markdown', 'text/latex', 'application/javascript':\n"
        "    display({kind: evil, 'text/plain': evil}, raw=True)\n"
        "display(pandas.DataFrame({evil: [evil]})); raise ValueError(evil)"
    )
    assert len(cell.results) == 6 and cell.results[0].html == hostile
    bundles = [shown._repr_mimebundle_(include=None, exclude=None) for shown in [cell, *cell.results]]
    assert all(bundle.keys() == {"text/plain", "text/html"} for bundle in bundles)

    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed("".join(bundle["text/html"] for bundle in bundles) + cell.tables[0]._repr_html_())
    assert {tag for tag, _ in tags} == {"pre", "iframe", "img", "table", "thead", "tbody", "tr", "th", "td"}
    for tag, attributes in tags:
        assert attributes.keys() <= {"class", "sandbox", "style", "srcdoc", "src"}
        assert tag != "img" or attributes["src"].startswith("data:image/svg+xml;base64,")
        assert tag != "iframe" or (attributes["sandbox"] == "" and attributes["srcdoc"].endswith(hostile))
