"""An upgraded library rebuilds nothing, and `info` tells which version made a result."""


def test_info_tells_which_versions_made_a_result(project, tmp_path):
    project.write("site-packages/rounding.py", "def cents(n): return n")
    for name in ("rounding", "other"):
        project.write(f"site-packages/{name}-1.0.dist-info/METADATA", f"Name: {name}")
    project.env["PYTHONPATH"] = str(tmp_path / "site-packages")
    project.pipeline("""
        import rounding

        class Price(tw.TaskDay):
            def run(self):
                self.output().write_json(rounding.cents(1))
    """)
    day = ("Price", "--date", "2026-01-05")
    project.cli("run", *day)
    for folder in (tmp_path / "site-packages").glob("*.dist-info"):
        folder.rename(str(folder).replace("1.0", "2.0"))
    text = project.cli("info", *day).text
    assert (
        "done Price" in text and "rounding 1.0 (now 2.0)\n  also changed since: other 1.0 (now 2.0)" in text
    )
