"""Keeps every item's count in SQLite, from the like service's `.count` events.

Set LIKES_AMQP_URL. Any failure ends the program and leaves the message in the queue,
so run it under something that starts it again.
"""

import argparse
import json
import os
import sqlite3
import sys
from queue import Empty, SimpleQueue

import pika
from pika.adapters.thread_safe_connection import Channel

TABLE = """
CREATE TABLE IF NOT EXISTS counts (
    kind TEXT NOT NULL,
    action TEXT NOT NULL,
    item TEXT NOT NULL,
    count INTEGER NOT NULL,
    version INTEGER NOT NULL,
    PRIMARY KEY (kind, action, item)
)
"""

# Events may come late, so a lower version is ignored. An equal one is not: a repair
# may correct a count without a new write.
STORE = """
INSERT INTO counts (kind, action, item, count, version)
VALUES (:kind, :action, :item, :count, :version)
ON CONFLICT (kind, action, item) DO UPDATE
SET count = excluded.count, version = excluded.version
WHERE excluded.version >= counts.version
"""


def subscribe(channel: Channel, namespace: str) -> str:
    """Returns our own durable queue, which collects events while we are away."""
    exchange, queue = f"{namespace}.events", f"count-in-sqlite.{namespace}"
    # Declared as the service declares it, so that either may start first.
    channel.exchange_declare(exchange, "topic", durable=True)
    # A full queue drops its oldest counts. `likectl repair` sends them all again.
    bound = {"x-max-length-bytes": 1 << 30}
    channel.queue_declare(queue, durable=True, arguments=bound)
    channel.queue_bind(queue, exchange, "*.*.count")
    channel.basic_qos(prefetch_count=16)
    return queue


def store(database: sqlite3.Connection, body: bytes) -> None:
    """Commits the counts of one event."""
    event = json.loads(body)
    if event["schema"] != 1:
        raise ValueError(f"unknown schema {event['schema']}")
    action = {"kind": event["kind"], "action": event["action"]}
    with database:
        database.executemany(STORE, (entry | action for entry in event["counts"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="the SQLite database, created if it is missing")
    database = sqlite3.connect(parser.parse_args().file)
    # So that the application's reads and our writes do not wait for each other.
    database.execute("PRAGMA journal_mode = WAL")
    database.execute(TABLE)

    url = os.environ.get("LIKES_AMQP_URL") or sys.exit("set LIKES_AMQP_URL")
    with pika.Connection(pika.URLParameters(url)) as broker:
        channel = broker.channel()
        queue = subscribe(channel, os.environ.get("LIKES_NAMESPACE", "likes"))
        # pika calls back on a thread of its own, where a failure would only be logged.
        inbox: SimpleQueue[tuple[int, bytes]] = SimpleQueue()
        channel.add_on_cancel_callback(lambda _: channel.close())
        channel.basic_consume(
            queue, lambda _, method, __, body: inbox.put((method.delivery_tag, body))
        )
        print("waiting for counts", flush=True)
        while channel.is_open:
            try:
                tag, body = inbox.get(timeout=1)
            except Empty:
                continue
            store(database, body)
            # Only after the commit: a crash before this brings the message again.
            channel.basic_ack(tag)
    sys.exit("lost the connection or the queue")


if __name__ == "__main__":
    main()
