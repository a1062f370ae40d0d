"""A shop's pipeline of 28 tasks a day: hourly clicks, daily orders, a running total of both, and prices."""

import os

import tidewheel as tw

WEIGHT = 1
DISCOUNT = 0


class Clicks(tw.TaskHour):
    rebuild_policy = "auto"

    def run(self):
        print("counted")
        self.output().write_json([self.period.start.hour + WEIGHT])


class Sessions(tw.TaskDay):
    def requires(self):
        return [Clicks(hour) for hour in self.hours_in_day]

    def run(self):
        self.output().write_json([sum(hour.read_json()[0] for hour in self.input())])


class Orders(tw.TaskDay):
    shop = tw.Parameter()

    def run(self):
        self.output().write_json([self.period.start.day * n for n in range(20)])


class Prices(tw.TaskDay):
    extension, diff_key = ".jsonl", "item"

    def requires(self):
        return self.clone(Orders, shop="north")

    def run(self):
        prices = enumerate(self.input().read_json())
        self.output().write_jsonl({"item": n, "price": price - DISCOUNT} for n, price in prices)


class Total(tw.TaskDay):
    first_period, due = os.environ["FIRST_DAY"], "6h"

    def requires(self):
        return self.clone(Sessions), self.clone(Orders, shop="north"), self.pre_task_by_self

    def run(self):
        sessions, orders, before = self.input()
        today = sessions.read_json()[0] + len(orders.read_json())
        self.output().write_json([today + (0 if self.is_reach_the_edge else before.read_json()[0])])
