//! The status as gauges. What a store that is away cannot tell is left out, and never shown as zero.

use std::time::Duration;

use like_runtime::Config;
use like_wire::{PartitionStatus, SinkStatus, Status, StoreState, TaskState, TaskStatus, word};
use prometheus::{GaugeVec, Opts, core::Collector, proto::MetricFamily};

/// A gauge's name and help, and its value if that is known.
type Gauge<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

#[rustfmt::skip]
const OF_LEDGER: &[Gauge<Status>] = &[
    ("likes_set_aside_messages", "Unreadable messages in the table set_aside", |all| Some(all.set_aside as f64)),
    ("likes_jobs_running", "Jobs that have not ended", |all| Some(all.running_jobs as f64)),
    ("likes_jobs_held_up", "Running jobs whose last step failed", |all| Some(all.held_up_jobs as f64)),
];

#[rustfmt::skip]
const OF_PARTITION: &[Gauge<PartitionStatus>] = &[
    ("likes_backlog_writes", "Writes that count towards max_backlog", |one| Some(one.backlog? as f64)),
    ("likes_ledger_lag_seconds", "The age of the oldest write that the ledger lacks", |one| Some(seconds(one.lag_ms?))),
    ("likes_events_lag_writes", "Writes whose .changed events the broker has not answered", |one| Some(one.events_lag? as f64)),
    ("likes_refused_events", "Messages of this epoch that the broker refused for some subscriber", |one| one.head.and(Some(one.refused_events as f64))),
    ("likes_resident_items", "Sets in Redis", |one| one.head.and(Some(one.resident_items as f64))),
    ("likes_crowded", "1 while items in use are evicted to make room", |one| one.head.and(Some(one.crowded.into()))),
];

#[rustfmt::skip]
const OF_SINK: &[Gauge<SinkStatus>] = &[
    ("likes_sink_lag_seconds", "The age of the oldest count that waits for a sink", |one| Some(seconds(one.lag_ms))),
    ("likes_sink_pending_items", "Counts that wait for a sink", |one| Some(one.pending as f64)),
    ("likes_sink_missing_rows", "Items whose row does not exist", |one| Some(one.missing as f64)),
    ("likes_sink_unwritable_rows", "Items whose row refused its count", |one| Some(one.unwritable as f64)),
];

#[rustfmt::skip]
const OF_TASK: &[Gauge<TaskStatus>] = &[
    ("likes_task_stalled", "1 while a background task's work waits without progress", |one| Some((one.state == TaskState::Stalled).into())),
    ("likes_task_waiting_seconds", "How long a background task has gone without progress", |one| Some(seconds(one.waiting_ms))),
];

fn seconds(milliseconds: i64) -> f64 {
    milliseconds as f64 / 1000.0
}

#[derive(Default)]
struct Families(Vec<MetricFamily>);

impl Families {
    fn add<const N: usize>(
        &mut self,
        (name, help): (&str, &str),
        labels: [&str; N],
        series: impl IntoIterator<Item = ([String; N], f64)>,
    ) {
        let gauges = GaugeVec::new(Opts::new(name, help), &labels);
        let gauges = gauges.expect("a metric's name and labels are valid");
        for (labels, value) in series {
            gauges.with_label_values(&labels).set(value);
        }
        let has_series = |family: &MetricFamily| !family.get_metric().is_empty();
        (self.0).extend(gauges.collect().into_iter().filter(has_series));
    }

    fn add_each<T>(&mut self, gauges: &[Gauge<T>], label: &str, of: &[T], name: fn(&T) -> String) {
        for &(metric, help, value) in gauges {
            let series = of.iter().filter_map(|one| Some(([name(one)], value(one)?)));
            self.add((metric, help), [label], series);
        }
    }
}

pub fn of(status: &Status, age: Duration, config: &Config) -> Vec<MetricFamily> {
    let Status {
        stores,
        partitions,
        sinks,
        ..
    } = status;
    let mut families = Families::default();
    let age_help = "How long ago the stores gave the other gauges";
    let about = ("likes_status_age_seconds", age_help);
    families.add(about, [], [([], age.as_secs_f64())]);
    let about = ("likes_backlog_limit_writes", "The setting max_backlog");
    families.add(about, [], [([], config.max_backlog.into())]);

    let is_up = [&stores.redis, &stores.rabbitmq, &stores.postgres];
    let is_up = is_up.map(|store| f64::from(store.state == StoreState::Up));
    let names = ["redis", "rabbitmq", "postgres"].map(|name| [name.into()]);
    let about = ("likes_store_up", "1 if this instance can use the store");
    families.add(about, ["store"], names.into_iter().zip(is_up));
    if stores.postgres.state == StoreState::Up {
        for &(name, help, value) in OF_LEDGER {
            families.add((name, help), [], value(status).map(|value| ([], value)));
        }
    }

    let states = (partitions.iter()).map(|one| ([one.id.to_string(), word(one.state)], 1.0));
    let about = ("likes_partition_state", "1 for a partition's state");
    families.add(about, ["partition", "state"], states);
    families.add_each(OF_PARTITION, "partition", partitions, |p| p.id.to_string());

    let states = (sinks.iter()).map(|one| ([one.name.clone(), word(one.state)], 1.0));
    let about = ("likes_sink_state", "1 for a sink's state");
    families.add(about, ["sink", "state"], states);
    families.add_each(OF_SINK, "sink", sinks, |sink| sink.name.clone());
    families.add_each(OF_TASK, "task", &status.tasks, |task| task.name.clone());
    families.0
}
