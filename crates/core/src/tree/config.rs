use std::sync::Arc;

use async_trait::async_trait;
use futures::future::BoxFuture;
use kube_core::ObjectMeta;

use crate::step::{Account, Context, Nested, Outcome, Result, Setup, Step, Trust};

type Choose<P> = Box<dyn Fn(&Context, &P) -> Result<Account> + Send + Sync>;

/// Steps that act as another account. Made by [`with_config`].
#[must_use]
pub struct WithConfig<P> {
    choose: Choose<P>,
    step: Nested<P>,
    trust: Arc<Trust>,
}

opaque_debug!(WithConfig<P>);

/// Runs `step` as the [`Account`] that `choose` picks for each owner: its reads, writes and watches. The owner's
/// status, finalizers and events stay with the operator.
///
/// Say which sorts of account it may pick, with at least one `allow_` method. That policy gives the operator's
/// RBAC, and is checked at each use, also against the accounts that an owner's inventory names. A ServiceAccount or
/// Secret must be in the owner's namespace, unless [`allow_if`](WithConfig::allow_if) says otherwise.
///
/// `choose` is called during teardown too.
///
/// ```
/// # use k8s_openapi::api::core::v1::{ConfigMap, Pod as App};
/// use kelson::prelude::*;
///
/// let settings = Child::new("settings", |_, _: &App| Ok(ConfigMap::default()));
/// let tree = with_config(|_, _| Ok(Account::service_account("installer")), settings).allow_service_accounts();
/// ```
pub fn with_config<P: Send + 'static>(
    choose: impl Fn(&Context, &P) -> Result<Account> + Send + Sync + 'static,
    step: impl Step<P>,
) -> WithConfig<P> {
    WithConfig { choose: Box::new(choose), step: Nested::new(step), trust: Arc::default() }
}

impl<P> WithConfig<P> {
    /// Lets it impersonate ServiceAccounts.
    pub fn allow_service_accounts(self) -> Self {
        self.allow(|trust| trust.service_accounts = true)
    }

    /// Lets it use kubeconfigs from Secrets. Whoever can write one chooses a server that the operator connects to.
    pub fn allow_kubeconfigs(self) -> Self {
        self.allow(|trust| trust.kubeconfigs = true)
    }

    /// Lets it use the cluster that the adapter was given under this name.
    pub fn allow_cluster(self, name: &str) -> Self {
        self.allow(|trust| _ = trust.clusters.insert(name.into()))
    }

    /// Lets it act as the operator itself.
    pub fn allow_operator(self) -> Self {
        self.allow(|trust| trust.operator = true)
    }

    /// Replaces the rule that an account's namespace is the owner's. A cluster-scoped owner needs one.
    pub fn allow_if(self, rule: impl Fn(&ObjectMeta, &Account) -> bool + Send + Sync + 'static) -> Self {
        self.allow(|trust| trust.rule = Some(Arc::new(rule)))
    }

    fn allow(mut self, change: impl FnOnce(&mut Trust)) -> Self {
        change(Arc::make_mut(&mut self.trust));
        self
    }
}

#[async_trait]
impl<P: Send + 'static> Step<P> for WithConfig<P> {
    fn setup(&mut self, setup: &mut Setup<'_>) {
        Arc::make_mut(&mut self.trust).number = setup.number();
        let trust = &self.trust;
        setup.label("with config");
        if trust.service_accounts {
            setup.note("service accounts");
            setup.description.grant("", "serviceaccounts", &["impersonate", "list", "watch"]);
        }
        if trust.kubeconfigs {
            setup.note("kubeconfigs");
            setup.description.grant("", "secrets", &["list", "watch"]);
        }
        trust.clusters.iter().for_each(|name| setup.note(format_args!("cluster {name}")));
        if setup.outline.notes.is_empty() && !trust.operator {
            setup.fail("with_config allows no account: call allow_service_accounts, allow_kubeconfigs or allow_cluster");
        }
        setup.trusting(trust.clone());
        self.step.setup(setup);
    }

    fn retain_skipped<'a>(&'a self, cx: &'a Context, owner: &'a mut P) -> BoxFuture<'a, Result> {
        Box::pin(async move {
            let Ok(account) = (self.choose)(cx, owner) else { return Ok(()) };
            let cx = cx.acting_as(account.or_namespace(cx.key().namespace()), self.trust.clone());
            self.step.retain_skipped(&cx, owner).await
        })
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let account = (self.choose)(cx, owner)?.or_namespace(cx.key().namespace());
        let cx = cx.acting_as(account, self.trust.clone());
        // A teardown goes by the inventory's accounts. The context refuses this one if a step tries to use it.
        let result = match cx.check_account(cx.account()) {
            Err(refusal) if !cx.is_tearing_down() => Err(refusal),
            _ => self.step.run(&cx, owner).await,
        };
        cx.drop_former_identities().await;
        // This step's own watch is that of the current account's ServiceAccount or Secret, whatever the others did.
        cx.renew();
        result
    }
}
