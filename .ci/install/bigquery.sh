#!/usr/bin/env bash
# A BigQuery emulator, in a virtualenv of its own because of its pins.
set -euo pipefail
home="${TW_TEST_TOOLS:-$HOME/.cache/tidewheel-tests}/bigquery"

[ -x "$home/bin/python" ] || "$PYTHON" -m venv "$home"
"$home/bin/python" -m pip install -q bqemulator numpy duckdb==1.5.5 duckdb-extension-spatial==1.5.5
