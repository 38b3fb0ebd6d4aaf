use std::time::Duration;

use parking_lot::Mutex;
use serde_json::Value;

use super::{
    LeaderElection,
    record::{Decision, Sighting},
};
use crate::{
    object::{Identity, Key, Kind, Served},
    port::{ApiError, Measure, Operation, Ports, Reason, Request},
};

/// One replica's part in an election.
pub(crate) struct Elector {
    config: LeaderElection,
    ports: Ports,
    served: Served,
    key: Key,
    identity: String,
    sighting: Mutex<Sighting>,
    /// While leading, the monotonic time at which writes must stop.
    deadline: Mutex<Option<Duration>>,
}

enum Attempt {
    /// A claim that was sent at this time succeeded.
    Won(Duration),
    Taken {
        holder: String,
        until: Duration,
    },
}

impl Elector {
    pub(crate) fn new(config: LeaderElection, ports: Ports) -> Self {
        let identity = config.identity.clone().unwrap_or_else(|| {
            let host = std::env::var("HOSTNAME").ok().filter(|host| !host.is_empty());
            let mut suffix = [0; 8];
            ports.runtime.random(&mut suffix);
            format!("{}_{:016x}", host.as_deref().unwrap_or("kelson"), u64::from_le_bytes(suffix))
        });
        let key = config.key();
        // A standby reports too, so that dashboards can tell it from a replica that is gone.
        ports.metrics.observe(Measure::Leader { lease: key.name(), leading: false });
        let served = Served::new(Kind::new("coordination.k8s.io/v1", "Lease"), "leases", true);
        Self { config, ports, served, key, identity, sighting: Mutex::default(), deadline: Mutex::default() }
    }

    /// For how much longer writes may be sent. Once it is `None`, it stays so until the next `acquire`.
    pub(crate) fn remaining(&self) -> Option<Duration> {
        let deadline = self.deadline.lock();
        deadline.and_then(|deadline| deadline.checked_sub(self.now())).filter(|left| !left.is_zero())
    }

    /// Returns once this replica leads.
    pub(crate) async fn acquire(&self) {
        let (mut last_holder, mut last_failure) = (None, None);
        loop {
            let pause = match self.within(self.patience(), self.attempt(false)).await {
                Ok(Attempt::Won(sent)) if self.now() < sent + self.config.renew_deadline => {
                    *self.deadline.lock() = Some(sent + self.config.renew_deadline);
                    self.ports.metrics.observe(Measure::Leader { lease: self.key.name(), leading: true });
                    tracing::info!(lease = %self.key, identity = self.identity, "leading");
                    return;
                }
                Ok(Attempt::Won(_)) => self.glance(),
                Ok(Attempt::Taken { holder, until }) => {
                    if last_holder.as_ref() != Some(&holder) {
                        tracing::info!(lease = %self.key, holder, "standing by");
                    }
                    (last_holder, last_failure) = (Some(holder), None);
                    self.glance().min(until.saturating_sub(self.now()))
                }
                Err(error) if lost_a_race(&error) => self.glance(),
                Err(error) => {
                    if last_failure.replace(error.reason()) != Some(error.reason()) {
                        tracing::warn!(lease = %self.key, %error, "cannot acquire the Lease; still trying");
                    }
                    self.config.retry
                }
            };
            self.ports.runtime.sleep(pause).await;
        }
    }

    /// Renews the Lease, and returns once this replica no longer leads.
    pub(crate) async fn keep(&self) {
        let mut pause = self.until_renewal();
        while let Some(left) = self.remaining() {
            self.ports.runtime.sleep(pause.min(left)).await;
            let Some(left) = self.remaining() else { break };
            pause = match self.within(self.patience().min(left), self.attempt(true)).await {
                Ok(Attempt::Won(sent)) => {
                    // A reply that comes after writes were refused must not hide the gap from the caller.
                    if let Some(deadline) = self.deadline.lock().as_mut().filter(|due| self.now() < **due) {
                        *deadline = sent + self.config.renew_deadline;
                    }
                    self.until_renewal()
                }
                Ok(Attempt::Taken { holder, .. }) => {
                    tracing::warn!(lease = %self.key, holder, "another replica took the Lease");
                    break;
                }
                Err(error) => {
                    tracing::warn!(lease = %self.key, %error, "cannot renew the Lease");
                    self.glance()
                }
            };
        }
        self.step_down();
    }

    /// Stops leading and frees the Lease, so that a standby need not wait. No write may still be under way.
    pub(crate) async fn release(&self) {
        self.step_down();
        let give_up = async {
            // Our own last renewal, or a claim that was cancelled, may land between the read and the write.
            match self.free().await {
                Err(error) if lost_a_race(&error) => self.free().await,
                result => result,
            }
        };
        if let Err(error) = self.within(self.patience(), give_up).await {
            tracing::warn!(lease = %self.key, %error, "cannot release the Lease; it will expire");
        }
    }

    async fn free(&self) -> Result<(), ApiError> {
        self.send(Operation::Get).await?;
        let released = self.sighting.lock().released(&self.identity, self.ports.runtime.now());
        match released {
            Some(lease) => self.send(Operation::Update(lease)).await,
            None => Ok(()),
        }
    }

    /// Stops leading, and leaves the Lease to expire.
    pub(crate) fn step_down(&self) {
        let led = self.deadline.lock().take().is_some();
        if led {
            self.ports.metrics.observe(Measure::Leader { lease: self.key.name(), leading: false });
            tracing::info!(lease = %self.key, "no longer leading");
        }
    }

    async fn attempt(&self, renewing: bool) -> Result<Attempt, ApiError> {
        // The leader nearly always knows the current version, which saves it a read.
        if renewing {
            match self.claim(renewing).await {
                Err(error) if lost_a_race(&error) || error.reason() == Reason::NotFound => {}
                result => return result,
            }
        }
        self.send(Operation::Get).await?;
        self.claim(renewing).await
    }

    async fn claim(&self, renewing: bool) -> Result<Attempt, ApiError> {
        if renewing && self.remaining().is_none() {
            return Err(ApiError::new(Reason::Timeout, "this replica no longer leads"));
        }
        let sent = self.now();
        let operation = {
            let sighting = self.sighting.lock();
            if let Decision::Wait { holder, until } = sighting.decide(&self.identity, sent) {
                return Ok(Attempt::Taken { holder, until });
            }
            let lease =
                sighting.claimed(&self.key, &self.identity, self.config.lease, self.ports.runtime.now());
            if sighting.lease.is_some() { Operation::Update(lease) } else { Operation::Create(lease) }
        };
        self.send(operation).await.map(|()| Attempt::Won(sent))
    }

    /// Sends a request, and takes note of the Lease in the reply.
    async fn send(&self, operation: Operation) -> Result<(), ApiError> {
        let request = Request::new(&self.served, &self.key, operation).manager("kelson");
        let reply = match self.ports.cache.send(&Identity::Operator, &request, None).await {
            Err(error) if error.reason() == Reason::NotFound && request.body().is_none() => None,
            reply => reply?,
        };
        let lease = reply.map(|lease| lease.decode::<Value>()).transpose();
        let lease = lease.map_err(|error| ApiError::new(Reason::Internal, error.to_string()))?;
        self.sighting.lock().observe(lease, self.now(), self.config.lease);
        Ok(())
    }

    async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let result = self.ports.runtime.timeout(limit, call).await;
        result.unwrap_or_else(|| Err(ApiError::new(Reason::Timeout, format!("no reply within {limit:?}"))))
    }

    fn until_renewal(&self) -> Duration {
        let age = self.config.renew_deadline.saturating_sub(self.remaining().unwrap_or_default());
        self.config.retry.saturating_sub(age)
    }

    /// How long one attempt may take: a request that hangs must leave time for another.
    fn patience(&self) -> Duration {
        self.config.renew_deadline / 2
    }

    /// How often a standby looks. It sees a renewal this late at most, and takes over late by as much.
    fn glance(&self) -> Duration {
        self.config.retry / 4
    }

    fn now(&self) -> Duration {
        self.ports.runtime.elapsed()
    }
}

fn lost_a_race(error: &ApiError) -> bool {
    matches!(error.reason(), Reason::Conflict | Reason::AlreadyExists)
}
