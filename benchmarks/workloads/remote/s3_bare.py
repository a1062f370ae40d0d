"""The same requests with no engine. With nothing to do, it asks whether each last object is there."""

import os
import sys

import boto3

prefix, case, factor = os.environ["PREFIX"], sys.argv[1], int(sys.argv[2])
s3 = boto3.client("s3")
for n in range(int(os.environ["TASKS"]) // 2):
    fetched, parsed = (
        {"Bucket": "benchmark", "Key": f"{prefix}/{n}/{step}.txt"} for step in ("fetch", "parse")
    )
    if case == "no-op":
        s3.head_object(**parsed)
        continue
    if case == "build":
        s3.put_object(**fetched, Body=f"the page of day {n};".encode())
    s3.put_object(**parsed, Body=s3.get_object(**fetched)["Body"].read() * factor)
