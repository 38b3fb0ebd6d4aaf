//! Making things go wrong, and seeing what processes did.

use kelson::port::Reason;

use crate::{Call, Cluster, Fault, Injection, Match};

impl Cluster {
    /// Aims a fault at the calls that processes make from now on.
    ///
    /// ```
    /// use kelson::{object::Identity, port::Reason};
    /// use kelson_fake::{Cluster, Fault, Match};
    ///
    /// let cluster = Cluster::new();
    /// let outage = cluster.inject(Match::any().once(), Fault::error(Reason::Unavailable));
    /// cluster.block_on(async {
    ///     let connection = cluster.connector().connect(&Identity::Operator).await.unwrap();
    ///     assert!(connection.kinds("v1").await.is_err());
    ///     assert!(connection.kinds("v1").await.is_ok());
    /// });
    /// assert_eq!(outage.hits(), 1);
    /// ```
    pub fn inject(&self, calls: Match, fault: impl Into<Fault>) -> Injection {
        let injection = Injection::new(calls, fault.into());
        self.host.lock().faults.push(injection.clone());
        injection
    }

    /// Ends every fault.
    pub fn clear_faults(&self) {
        let _dropped_unlocked = std::mem::take(&mut self.host.lock().faults);
    }

    /// Breaks the connections of open watches, and says how many. They can resume where they were.
    pub fn drop_watches(&self, watches: Match) -> usize {
        self.fail_watches(&watches, Reason::Unavailable, "injected fault: the watch was dropped")
    }

    /// Ends open watches with a 410, and says how many. Their readers have to list again.
    pub fn expire_watches(&self, watches: Match) -> usize {
        self.fail_watches(&watches, Reason::Expired, "injected fault: too old resource version")
    }

    fn fail_watches(&self, calls: &Match, reason: Reason, message: &str) -> usize {
        let watches = &mut self.host.lock().watches;
        let ids = watches.matching(calls);
        watches.fail(&ids, reason, message);
        ids.len()
    }

    /// Silences open watches, and says how many: no event, no bookmark and no end.
    pub fn black_hole_watches(&self, watches: Match) -> usize {
        let open = &mut self.host.lock().watches;
        let ids = open.matching(&watches);
        open.black_hole(&ids);
        ids.len()
    }

    /// Forgets history: resuming a watch or a paged list from any version seen so far gives a 410.
    pub fn compact(&self) {
        self.host.lock().server.compact();
    }

    /// Holds back the garbage collector, which otherwise acts straight after each write.
    pub fn pause_garbage_collector(&self) {
        self.host.lock().server.pause_collector();
    }

    /// Lets the garbage collector catch up and go on.
    pub fn resume_garbage_collector(&self) {
        self.host.serve(&self.world, |state| state.server.resume_collector());
    }

    /// The logged calls that match, oldest first.
    pub fn calls(&self, calls: Match) -> Vec<Call> {
        calls.select(self.host.lock().log.iter(), |call| call).cloned().collect()
    }

    /// Empties the log, and returns what it held.
    pub fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.host.lock().log)
    }

    /// The calls that opened the watches that are open now.
    pub fn open_watches(&self) -> Vec<Call> {
        self.host.lock().watches.calls().cloned().collect()
    }
}
