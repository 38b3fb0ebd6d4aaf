use std::{collections::BTreeSet, sync::Arc};

use kube_core::ObjectMeta;

use super::Account;

type Rule = Arc<dyn Fn(&ObjectMeta, &Account) -> bool + Send + Sync>;

/// Which accounts a step may use, whether its own function chose them or an inventory names them.
#[derive(Clone, Default)]
pub(crate) struct Trust {
    /// Tells the policies of one tree apart. That of the steps outside any `with_config` is zero.
    pub(crate) number: usize,
    pub(crate) operator: bool,
    pub(crate) service_accounts: bool,
    pub(crate) kubeconfigs: bool,
    pub(crate) clusters: BTreeSet<String>,
    /// Replaces the rule that an account's namespace is the owner's.
    pub(crate) rule: Option<Rule>,
}

impl Trust {
    pub(crate) fn operator() -> Self {
        Self { operator: true, ..Self::default() }
    }

    /// Allows what any of `trusts` does; with none, the operator.
    pub(crate) fn any_of(trusts: &[Arc<Self>]) -> Self {
        let clusters = trusts.iter().flat_map(|trust| trust.clusters.iter().cloned()).collect();
        let trusts = if trusts.is_empty() { vec![Arc::new(Self::operator())] } else { trusts.to_vec() };
        let rule: Rule =
            Arc::new(move |owner, account| trusts.iter().any(|trust| trust.allows(owner, account)));
        Self {
            number: 0,
            operator: true,
            service_accounts: true,
            kubeconfigs: true,
            clusters,
            rule: Some(rule),
        }
    }

    pub(crate) fn allows(&self, owner: &ObjectMeta, account: &Account) -> bool {
        let sort = match account {
            Account::Operator => self.operator,
            Account::ServiceAccount { .. } => self.service_accounts,
            Account::Kubeconfig { .. } => self.kubeconfigs,
            Account::Cluster { name } => self.clusters.contains(name),
        };
        let at_home =
            || account.namespace().is_none_or(|namespace| Some(namespace) == owner.namespace.as_deref());
        sort && self.rule.as_ref().map_or_else(at_home, |rule| rule(owner, account))
    }
}
