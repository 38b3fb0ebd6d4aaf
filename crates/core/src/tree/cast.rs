use std::any::type_name;

use async_trait::async_trait;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, to_value};

use crate::{
    object::json::merge_diff,
    step::{Context, Error, Nested, Outcome, Result, Setup, Step},
};

/// Steps for a duck type `D`, in a tree for any owner that looks like one. Made by [`cast`].
#[must_use]
pub struct Cast<D>(Nested<D>);

/// Runs `step` on a `D` that is read from the owner's JSON, then copies only its changes back, also after an error.
///
/// `D` is any serde type. Conditions, finalizers and owner references still use the real owner.
pub fn cast<D: Serialize + DeserializeOwned + Send + 'static>(step: impl Step<D>) -> Cast<D> {
    Cast(Nested::new(step))
}

fn read<T: DeserializeOwned>(json: Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(|error| {
        Error::terminal(format!("the owner cannot be read as {}: {error}", type_name::<T>()))
    })
}

#[async_trait]
impl<P, D> Step<P> for Cast<D>
where
    P: Serialize + DeserializeOwned + Send + 'static,
    D: Serialize + DeserializeOwned + Send + 'static,
{
    fn setup(&mut self, setup: &mut Setup<'_>) {
        setup.label("cast");
        self.0.setup(setup);
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let mut json = to_value(&*owner)?;
        let mut duck: D = read(json.clone())?;
        let before = to_value(&duck)?;
        let result = self.0.run(cx, &mut duck).await;
        let Some(changes) = merge_diff(&before, &to_value(&duck)?) else { return result };
        json_patch::merge(&mut json, &changes);
        Error::gather([result, read(json).map(|changed| *owner = changed).map(Outcome::from)])
    }
}
