//! Causes each fault, lets it last, and repairs it.

mod application;
mod broker_node;
mod postgres;
mod redis;

use std::time::Duration;

use anyhow::{Result, ensure};
use like_testkit::{Program, Server};
use rand::{Rng, rngs::StdRng};
use tokio::time::sleep;

use crate::{
    caller::Caller,
    fault::{Fault, Part},
    history::Round,
    recorder::Recorder,
    rig::{APIS, Rig},
};

pub struct Injection<'a> {
    pub rig: &'a mut Rig,
    pub recorder: &'a Recorder,
    pub callers: &'a [Caller; 2],
    pub round: &'a mut Round,
    pub random: StdRng,
    pub length: Duration,
}

impl Injection<'_> {
    pub async fn run(mut self, fault: Fault) -> Result<()> {
        match fault {
            Fault::Kill(part) | Fault::Stop(part) | Fault::Pause(part) => {
                self.interrupt(fault, part).await?
            }
            Fault::Cut {
                service,
                store,
                silent,
            } => self.cut(service, store, silent).await?,
            Fault::ConsumerOusted => {
                let active = self.rig.active_consumer().await?;
                self.strike().service(active).pause();
                // The broker goes on delivering to the paused one until its prefetch is full.
                while self.rig.active_consumer().await? == active {}
                sleep(self.length).await;
                self.rig.service(active).resume();
            }
            Fault::OldSnapshot => {
                self.rig.redis.command::<()>(&["SAVE"]).await?;
                sleep(self.length).await;
                let redis = &mut self.strike().redis;
                redis.kill().await?;
                redis.start_again().await?;
            }
            Fault::FlushAll => self.strike().redis.command(&["FLUSHALL"]).await?,
            Fault::ScriptFlush => self.strike().redis.command(&["SCRIPT", "FLUSH"]).await?,
            Fault::Failover => self.fail_over(None).await?,
            Fault::Split { silent } => self.fail_over(Some(silent)).await?,
            Fault::MaxMemory => self.limit_memory().await?,
            Fault::PartialSet => self.keep_a_set_partial().await?,
            Fault::BrokerWiped => self.strike().rabbitmq().wipe().await?,
            Fault::QueueDeleted => {
                let (_connection, channel) = self.rig.channel().await?;
                let queue = self.strike().ledger_queue();
                channel
                    .queue_delete(queue.into(), Default::default())
                    .await?;
            }
            Fault::MemoryAlarm => {
                const WATERMARK: &str = "set_vm_memory_high_watermark";
                self.strike()
                    .rabbitmq()
                    .ctl(&[WATERMARK, "absolute", "1MB"])
                    .await?;
                sleep(self.length).await;
                self.rig.rabbitmq().ctl(&[WATERMARK, "0.4"]).await?;
            }
            Fault::PostgresFailover(promotion) => self.promote_standby(promotion).await?,
            Fault::Node(fault) => self.fail_node(fault).await?,
            Fault::Slow(store) => {
                let delay = Duration::from_millis(self.random.random_range(30..300));
                let proxies = self.strike().proxies(None, Some(store));
                proxies.for_each(|proxy| proxy.slow_down(delay));
                sleep(self.length).await;
                let proxies = self.rig.proxies(None, Some(store));
                proxies.for_each(|proxy| proxy.slow_down(Duration::ZERO));
            }
            Fault::SlowTrigger => self.add_slow_trigger().await,
            Fault::LedgerLocked => {
                let edges = format!("{}.edges", self.rig.likes.namespace);
                self.lock(&edges).await?
            }
            Fault::PostsLocked => self.lock("posts").await?,
            Fault::Rollout => self.roll_out().await?,
        }
        self.round.repaired = self.recorder.now();
        Ok(())
    }

    /// Notes that the fault begins with what is done next.
    fn strike(&mut self) -> &mut Rig {
        self.round.struck = self.recorder.now();
        self.recorder.watch_for_stalls();
        self.rig
    }

    async fn interrupt(&mut self, fault: Fault, part: Part) -> Result<()> {
        let length = self.length;
        match part {
            Part::Redis => interrupt_store(&mut self.strike().redis, fault, length).await,
            Part::RabbitMq => interrupt_store(self.strike().rabbitmq(), fault, length).await,
            Part::Postgres => interrupt_store(&mut self.strike().postgres, fault, length).await,
            Part::Relay | Part::Follower | Part::Consumer => {
                let number = self.rig.find(part).await?;
                if matches!(fault, Fault::Pause(_)) && APIS.contains(&number) {
                    self.round.paused = Some(number.try_into()?);
                }
                let service = self.strike().service(number);
                match fault {
                    Fault::Kill(_) => service.kill().await,
                    Fault::Pause(_) => service.pause(),
                    _ => {
                        let status = service.stop().await;
                        ensure!(status.success(), "a graceful stop ended with {status}");
                    }
                }
                sleep(length).await;
                match fault {
                    Fault::Pause(_) => service.resume(),
                    _ => service.start().await,
                }
                Ok(())
            }
        }
    }

    async fn cut(
        &mut self,
        service: Option<Part>,
        store: Option<Part>,
        silent: bool,
    ) -> Result<()> {
        let service = match service {
            Some(part) => Some(self.rig.find(part).await?),
            None => None,
        };
        self.strike();
        self.sever(service, store, silent).await;
        sleep(self.length).await;
        self.rejoin(service, store).await
    }

    async fn sever(&mut self, service: Option<usize>, store: Option<Part>, silent: bool) {
        for proxy in self.rig.proxies(service, store) {
            if silent {
                proxy.silence();
            } else {
                proxy.cut().await;
            }
        }
    }

    async fn rejoin(&mut self, service: Option<usize>, store: Option<Part>) -> Result<()> {
        // What was sent into the silence either arrives late or is lost.
        let lost = self.random.random();
        for proxy in self.rig.proxies(service, store) {
            if lost {
                proxy.cut().await;
            }
            proxy.restore().await?;
        }
        Ok(())
    }
}

/// Removes what a fault has left in place for its round's calm.
pub async fn clean_up(rig: &Rig, fault: Option<Fault>) {
    if fault == Some(Fault::SlowTrigger) {
        rig.likes.sql(application::DROP_TRIGGER).await;
    }
}

async fn interrupt_store<P: Program>(
    server: &mut Server<P>,
    fault: Fault,
    length: Duration,
) -> Result<()> {
    match fault {
        Fault::Kill(_) => server.kill().await?,
        Fault::Pause(_) => server.pause()?,
        _ => server.stop().await?,
    }
    sleep(length).await;
    match fault {
        Fault::Pause(_) => server.resume(),
        // An earlier fault may have left a snapshot.
        _ if fault.fails_redis() => server.wipe().await,
        _ => server.start_again().await,
    }
}
