use std::any::type_name;

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, to_value};

use crate::step::{Context, Error, Nested, Outcome, Result, Setup, Step};

/// Steps for a duck type `D`, in a tree for any owner that looks like one. Made by [`cast`].
#[must_use]
pub struct Cast<D>(Nested<D>);

opaque_debug!(Cast<D>);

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

    fn retain_skipped<'a>(&'a self, cx: &'a Context, owner: &'a mut P) -> BoxFuture<'a, Result> {
        Box::pin(async move {
            let Ok(mut duck) = read::<D>(to_value(&*owner)?) else { return Ok(()) };
            self.0.retain_skipped(cx, &mut duck).await
        })
    }

    async fn reconcile(&self, cx: &Context, owner: &mut P) -> Result<Outcome> {
        let mut json = to_value(&*owner)?;
        let mut duck: D = read(json.clone())?;
        let before = to_value(&duck)?;
        let result = self.0.run(cx, &mut duck).await;
        let after = to_value(&duck)?;
        if after == before {
            return result;
        }
        carry_over(&mut json, &before, &after);
        Error::gather([result, read(json).map(|changed| *owner = changed).map(Outcome::from)])
    }
}

/// Does to `whole` what took a part of it from `before` to `after`. A merge patch would replace a list, and so
/// lose the fields of its items that the part does not have.
fn carry_over(whole: &mut Value, before: &Value, after: &Value) {
    match (whole, before, after) {
        _ if before == after => {}
        (Value::Object(whole), Value::Object(old), Value::Object(new)) => {
            whole.retain(|name, _| new.contains_key(name) || old.get(name).is_none_or(Value::is_null));
            for (name, value) in new.iter().filter(|(name, value)| before[name] != **value) {
                carry_over(whole.entry(name).or_insert(Value::Null), &before[name], value);
            }
        }
        (Value::Array(whole), Value::Array(old), Value::Array(new)) if whole.len() == old.len() => {
            let carried = origins(old, new).into_iter().zip(new).map(|(origin, item)| {
                let Some(origin) = origin else { return item.clone() };
                let mut full = whole[origin].take();
                carry_over(&mut full, &old[origin], item);
                full
            });
            *whole = carried.collect();
        }
        (whole, _, _) => after.clone_into(whole),
    }
}

/// For each item of `new`, the item of `old` that it came from: an equal one, else one with its `name` or `type`,
/// else the one that it replaces in a list of the same length.
fn origins(old: &[Value], new: &[Value]) -> Vec<Option<usize>> {
    let id = |item: &Value| [&item["name"], &item["type"]].into_iter().find(|id| !id.is_null()).cloned();
    let tests: [&dyn Fn(usize, usize) -> bool; 3] = [
        &|from, to| old[from] == new[to],
        &|from, to| id(&old[from]).is_some_and(|known| id(&new[to]) == Some(known)),
        &|from, to| from == to && old.len() == new.len(),
    ];
    let (mut origins, mut free) = (vec![None; new.len()], Vec::from_iter(0..old.len()));
    for fits in tests {
        for (to, origin) in origins.iter_mut().enumerate().filter(|(_, origin)| origin.is_none()) {
            *origin = free.iter().position(|from| fits(*from, to)).map(|at| free.remove(at));
        }
    }
    origins
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn list_items_keep_the_fields_that_the_duck_type_lacks() {
        let item = |name, size| json!({"name": name, "size": size});
        let full = |name, size| json!({"name": name, "size": size, "unseen": name});
        let carried = |after: Value| {
            let mut whole = json!({"unseen": 1, "gone": 2, "list": [full("a", 1), full("b", 1)]});
            let before = json!({"gone": 2, "list": [item("a", 1), item("b", 1)]});
            carry_over(&mut whole, &before, &json!({"list": after}));
            whole
        };
        assert_eq!(carried(json!([item("b", 2)])), json!({"unseen": 1, "list": [full("b", 2)]}));
        assert_eq!(
            carried(json!([item("c", 1), item("a", 1), item("b", 3)]))["list"],
            json!([item("c", 1), full("a", 1), full("b", 3)])
        );
    }
}
