"""`FetchPages` against Scrapy and a bare aiohttp loop, as whole processes, on nginx over loopback.

Run `python benchmarks/crawl.py`, with the `benchmarks` extra and Debian's nginx-light. PEER_PYTHON names
another interpreter for the peers. It exits with 1 if a goal is missed.
"""

import argparse
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from measuring import WORKLOADS, best, duration, measure, row, scratch, table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.servers import free_port, serving

SHARE_OF_SCRAPY = 0.25
MOST_MEGABYTES = 300
PAGE_BYTES = 50_000
LINKS_A_PAGE = 10
CRAWLERS = WORKLOADS / "crawlers"

NGINX = """
load_module /usr/lib/nginx/modules/ngx_http_echo_module.so;
daemon off; master_process off; pid nginx.pid;
events {}
http {
    access_log off; sendfile on; keepalive_requests 1000000;
    default_type "text/html; charset=utf-8";
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {
        listen 127.0.0.1:PORT;
        root pages;
        location = /robots.txt { return 200 "User-agent: *\\nDisallow: /cart\\n"; }
        location ~ ^/slow/(.*) { echo_sleep 0.05; echo_exec /$1; }
        location ~ "^/tree/(?<id>x\\d{0,4})$" { return 200 'BRANCHES FILLER'; }
        location /tree/ { return 200 'FILLER'; }
    }
}
"""


def write_pages(folder, count):
    """Each links to ten new pages, while there are any, and to the first twenty as a menu would."""
    folder.mkdir()
    chance = random.Random(1)
    products = [
        f'<li class="product"><b>Crêpe pan {n}</b> <span class="price">€{chance.random() * 99:.2f}</span></li>\n'
        for n in range(2000)
    ]
    for number in range(count):
        new = range(number * LINKS_A_PAGE + 1, (number + 1) * LINKS_A_PAGE + 1)
        page = "".join(f'<a href="{n}">more</a>\n' for n in (*range(20), *new) if n < count)
        page += "".join(chance.sample(products, 800))
        (folder / str(number)).write_text(page.encode()[:PAGE_BYTES].decode(errors="ignore"), "utf-8")


def crawl(crawler, folder, urls, follow, expected):
    work = Path(tempfile.mkdtemp(dir=folder))
    (work / "urls.txt").write_text("\n".join(urls))
    script = shutil.copy(CRAWLERS / f"with_{crawler}.py", work)
    command = [os.environ.get("PEER_PYTHON", sys.executable), script]
    if crawler == "tidewheel":
        command = [sys.executable, "-m", "tidewheel", "run", "Follow" if follow else "Fetch", "--quiet"]
        command += ["--module", "with_tidewheel", "--date", "today"]
    no_proxies = {name: "" for name in os.environ if name.lower().endswith("_proxy")}
    cost = measure(command, work, {**no_proxies, "FOLLOW": "1" if follow else ""})
    (output,) = work.rglob("*.jsonl")
    with output.open("rb") as lines:
        assert sum(1 for _ in lines) == expected, f"{crawler} did not get every page"
    shutil.rmtree(work)
    return cost


def compare(folder, site, pages, rounds):
    cases = {
        "A list": ([f"{site}/{n}" for n in range(pages)], False),
        "Following links": ([f"{site}/0"], True),
        "Following links, 50 ms of latency": ([f"{site}/slow/0"], True),
    }
    table(
        f"{pages:,} pages of 50 kB", "tidewheel", "Scrapy", "Bare loop", "Of Scrapy's time", "Of its CPU time"
    )
    shares = []
    for name, (urls, follow) in cases.items():
        ours, scrapy, bare = (
            best(crawl(crawler, folder, urls, follow, pages) for _ in range(rounds))
            for crawler in ("tidewheel", "scrapy", "aiohttp")
        )
        shares.append(ours.seconds / scrapy.seconds)
        times = (duration(cost.seconds) for cost in (ours, scrapy, bare))
        row(name, *times, f"{shares[-1]:.2f}", f"{ours.cpu / scrapy.cpu:.2f}")
    return max(shares[:2]) <= SHARE_OF_SCRAPY  # with latency, all three mostly wait


def scale(folder, site):
    table("Following links, pages of 2 kB", "Time", "For each page", "Peak memory")
    each = []
    for start, pages in (("x0", 11_111), ("x", 111_111)):
        result = crawl("tidewheel", folder, [f"{site}/tree/{start}"], True, pages)
        each.append(result.seconds / pages)
        row(f"{pages:,}", duration(result.seconds), f"{each[-1] * 1e6:.0f} µs", f"{result.megabytes:.0f} MB")
    return result.megabytes < MOST_MEGABYTES and each[1] < 1.25 * each[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pages", type=int, default=3000)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--only", choices=["peers", "scale"])
    arguments = parser.parse_args()
    with scratch() as folder:
        port = free_port()
        write_pages(folder / "pages", arguments.pages)
        branches = "".join(f'<a href="${{id}}{digit}">more</a>' for digit in range(10))
        settings = NGINX.replace("PORT", str(port)).replace("BRANCHES", branches)
        (folder / "nginx.conf").write_text(settings.replace("FILLER", "<p>A product</p>" * 125))
        nginx = shutil.which("nginx") or "/usr/sbin/nginx"
        with serving([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"], folder / "log", port):
            site = f"http://127.0.0.1:{port}"
            is_fast = arguments.only == "scale" or compare(folder, site, arguments.pages, arguments.rounds)
            is_linear = arguments.only == "peers" or scale(folder, site)
    return not (is_fast and is_linear)


if __name__ == "__main__":
    sys.exit(main())
