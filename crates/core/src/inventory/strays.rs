//! The objects of steps that are no longer in the code.

use std::sync::Arc;

use super::{Keeper, Ledger};
use crate::{
    object::mark::is_under,
    status::condition_of,
    step::{Account, Context, Outcome, Result, Trust},
};

/// Tears down what the record holds for paths that no step has. Call it once every step has finished, since one
/// of them may take such an object over.
pub(crate) async fn sweep_strays(cx: &Context) -> Result<Outcome> {
    let description = &cx.env().description;
    let is_stray = |path: &str| !description.scopes.iter().any(|scope| is_under(path, scope));
    let mut scopes: Vec<_> = Ledger::entries(cx, is_stray).into_iter().map(|entry| entry.step).collect();
    scopes.dedup();
    let conditions = scopes.iter().map(|scope| condition_of(scope));
    conditions
        .filter(|name| !description.conditions.contains(name))
        .for_each(|name| cx.remove_condition(&name));

    // The step's own policy went with it, so an account must be one that some step of today's tree would accept.
    let trusts = description.trusts.clone();
    let rule = move |owner: &_, account: &Account| {
        trusts.iter().any(|trust| trust.allows(owner, account))
            || (trusts.is_empty() && account.is_operator())
    };
    let clusters = description.trusts.iter().flat_map(|trust| trust.clusters.iter().cloned()).collect();
    let trust = || Trust {
        number: 0,
        operator: true,
        service_accounts: true,
        kubeconfigs: true,
        clusters,
        rule: Some(Arc::new(rule)),
    };

    let cx = cx.enter(&"".into(), &"#strays".into());
    let mut outcome = Outcome::done();
    if !scopes.is_empty() {
        let cx = cx.acting_as(Account::Operator, Arc::new(trust()));
        outcome = Box::pin(Keeper::new(&cx, &scopes).sweep(&is_stray, Vec::new())).await?;
    }
    cx.renew();
    Ok(outcome)
}
