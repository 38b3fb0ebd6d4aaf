//! From the account that a step acts as to an identity that the ports take.

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};

use super::Context;
use crate::{
    object::{Identity, Key, Kind},
    port::{ApiError, Reason},
    step::{Account, Error, Result},
};

impl Context {
    /// Who the step's reads, writes and watches act as.
    pub fn account(&self) -> &Account {
        self.acting.as_ref().map_or(&Account::Operator, |acting| &acting.0)
    }

    /// Whether the step's policy lets it act as `account`.
    pub(crate) fn trusts(&self, account: &Account) -> bool {
        self.acting
            .as_ref()
            .map_or(account.is_operator(), |acting| acting.1.allows(&self.metadata(), account))
    }

    pub(crate) fn check_account(&self, account: &Account) -> Result {
        if self.trusts(account) {
            return Ok(());
        }
        Err(Error::terminal(format!("this owner may not act as {account}")).with_reason("AccountRefused"))
    }

    pub(crate) async fn identity(&self) -> Result<Identity> {
        self.identity_of(self.account()).await
    }

    /// Tracks the account's ServiceAccount or Secret, so that the owner follows it.
    pub(crate) async fn identity_of(&self, account: &Account) -> Result<Identity> {
        self.check_account(account)?;
        if account.is_operator() {
            return Ok(Identity::Operator);
        }
        if let Some((_, known)) = self.frame.used.lock().identities.iter().find(|(known, _)| known == account)
        {
            return Ok(known.clone());
        }
        let identity = Box::pin(self.look_up(account)).await?;
        self.frame.used.lock().identities.push((account.clone(), identity.clone()));
        self.pass.state.lock().usable.insert(identity.clone());
        let slot = self.frame.slot.clone();
        self.remember(|memory| memory.actors.entry(self.policy()).or_default().insert(slot));
        Ok(identity)
    }

    fn policy(&self) -> usize {
        self.acting.as_ref().map_or(0, |acting| acting.1.number)
    }

    /// Ends the watches that the steps under this policy hold as identities that they no longer have. A step that
    /// failed or did not run keeps its watches, but not those.
    pub(crate) async fn drop_former_identities(&self) {
        let Some(slots) = self.recall(|memory| memory.actors.get(&self.policy()).cloned()) else {
            return;
        };
        let (current, cache) = (self.identity().await.unwrap_or_default(), &self.env().ports.cache);
        let is_usable = |identity: &Identity| {
            [&Identity::Operator, &current].contains(&identity)
                || self.pass.state.lock().usable.contains(identity)
        };
        for slot in slots {
            let held = cache.held(&self.pass.holder, Some(&slot)).into_iter().map(|(watch, _)| watch);
            cache.hold(&self.pass.holder, &slot, &held.filter(|watch| is_usable(watch.identity())).collect());
        }
    }

    async fn look_up(&self, account: &Account) -> Result<Identity> {
        let unusable =
            |why: &str| ApiError::new(Reason::Forbidden, format!("cannot act as {account}: {why}"));
        if account.namespace() == Some("") {
            return Err(unusable("it needs a namespace").into());
        }
        Ok(match account {
            Account::Operator => Identity::Operator,
            Account::Cluster { name } => Identity::Cluster(name.as_str().into()),
            Account::ServiceAccount { namespace, name } => {
                // The server lets a deleted account be impersonated, with all its bindings.
                let key = Key::from((namespace, name));
                let found =
                    self.fetch(&Identity::Operator, &Kind::of::<ServiceAccount>(), key.clone(), true).await?;
                found.ok_or_else(|| unusable("it does not exist"))?;
                Identity::ServiceAccount(key)
            }
            Account::Kubeconfig { namespace, name, key } => {
                let secret = Key::from((namespace, name));
                let found = self.track_alone(&Identity::Operator, &Kind::of::<Secret>(), &secret).await?;
                let found: Secret = found.ok_or_else(|| unusable("the Secret does not exist"))?.decode()?;
                let bytes = found.data.and_then(|mut data| data.remove(key));
                let bytes = bytes.ok_or_else(|| unusable(&format!("the Secret has no entry {key:?}")))?;
                let text = String::from_utf8(bytes.0).map_err(|_| unusable("it is not UTF-8"))?;
                Identity::kubeconfig(secret, text)
            }
        })
    }
}
