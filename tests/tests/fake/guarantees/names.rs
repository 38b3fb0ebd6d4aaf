//! Any free assignment of names is reached, or refused at once with the reason.

use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::{
    apps::v1::{Deployment, StatefulSet},
    core::v1::{Service, ServiceAccount},
};

use super::*;

#[test]
fn a_member_takes_the_name_that_another_gives_up_for_its_default_one() {
    let stage = Stage::new("p=x", || {
        ChildSet::new("set", |_, app: &App| {
            let member = |id| {
                let mut member = map(id);
                member.metadata.name = knob(&app.spec, id)?.into();
                Some((id, member))
            };
            Ok(["p", "q"].into_iter().filter_map(member).collect::<Vec<_>>())
        })
    });
    stage.set("p q=x");
    assert_eq!((stage.names::<ConfigMap>(), stage.state() == "True"), (items("a-set-p x"), true));
}

#[test]
fn two_deployments_swap_names_although_one_needs_the_other_and_their_selectors_cannot_change() {
    let stage = Stage::new("first=x second=y", || {
        let block = Block::<AppSpec>::new(|b| {
            let first = b.manage("first", (), |scope, ()| Ok(workload::<Deployment>(scope.labels())));
            b.manage("second", first.existing(), |scope, _| Ok(workload::<Deployment>(scope.labels())));
        });
        let renamed = |name| move |app: &App| knob(&app.spec, name);
        block.mount("m", spec).rename("first", renamed("first")).rename("second", renamed("second"))
    });
    stage.auto_ready(seconds(1));
    let selectors = |names: [&str; 2]| names.map(|name| stage.get::<Deployment>(name).unwrap().spec.selector);
    let before = selectors(["x", "y"]);
    stage.set("first=y second=x");
    assert_eq!((selectors(["y", "x"]), stage.state() == "True"), (before, true));
}

/// For each of three kinds a waiter `wN` and a holder `hN`, which needs the waiter of the next kind. Each is on if its knob
/// names it. With the knob `sick`, `w1` is not ready.
fn ring_of_three() -> impl Step<App> {
    let block = Block::<AppSpec>::new(|b| {
        let on = |name| move |spec: &AppSpec| knob(spec, name).is_some();
        let w1 = b.manage("w1", (), |scope, ()| {
            Ok(map(if is_on(scope.input(), "sick") { "sick" } else { "well" }))
        });
        let w1 = w1.when(on("w1")).ready_when(|it| match it.data == map("well").data {
            true => kelson::Readiness::Ready,
            false => kelson::Readiness::waiting("it is sick"),
        });
        let w2 = b.manage("w2", (), |_, ()| Ok(Secret::default())).when(on("w2"));
        let w3 = b.manage("w3", (), |_, ()| Ok(ServiceAccount::default())).when(on("w3"));
        b.manage("h1", w2.optional(), |_, _| Ok(ConfigMap::default()));
        b.manage("h2", w3.optional(), |_, _| Ok(Secret::default()));
        b.manage("h3", w1.optional(), |_, _| Ok(ServiceAccount::default()));
    });
    let nodes = ["w1", "w2", "w3", "h1", "h2", "h3"].into_iter();
    nodes.fold(block.mount("m", spec), |mount, name| {
        mount.rename(name, move |app: &App| knob(&app.spec, name))
    })
}

#[test]
fn a_ring_of_names_and_needs_is_resolved_if_any_waiter_has_an_object() {
    for (waiters, reason, names) in
        [("w1=w w2=w w3=w", "Ready", "h n"), ("w2=w", "Ready", "h n"), ("", "NameClash", "h")]
    {
        let stage = Stage::new(&format!("{waiters} h1=h h2=h h3=h"), ring_of_three);
        stage.set("w1=h w2=h w3=h h1=n h2=n h3=n");
        assert_eq!((&*stage.state().reason, stage.names::<Secret>()), (reason, items(names)), "{waiters}");
    }
}

#[test]
fn a_ring_is_broken_at_a_waiter_that_is_ready_or_else_the_owner_says_which_name_is_wanted() {
    for (waiters, is_resolved) in [("w1=w w2=w w3=w", true), ("w1=w", false)] {
        let stage = Stage::new(&format!("{waiters} h1=h h2=h h3=h"), ring_of_three);
        stage.set(&format!("{waiters} h1=h h2=h h3=h sick"));
        stage.set("w1=h w2=h w3=h h1=n h2=n h3=n");
        let state = stage.state();
        assert_eq!(
            (state == "True", state.message.contains("still has")),
            (is_resolved, !is_resolved),
            "{state}"
        );
    }
}

#[test]
fn an_owner_is_not_ready_while_a_node_that_counts_as_ready_waits_for_its_name() {
    let stage = Stage::new("waiter=w holder=h", || {
        let block = Block::<AppSpec>::new(|b| {
            let waiter = b.manage("waiter", (), |_, ()| Ok(map("waiter")));
            b.manage("holder", waiter, |_, _| Ok(map("holder")));
        });
        let renamed = |name| move |app: &App| knob(&app.spec, name);
        block.mount("m", spec).rename("waiter", renamed("waiter")).rename("holder", renamed("holder"))
    });
    let check = |cluster: &Cluster, _: &Call| {
        let app = json!(cluster.get::<App>("a"));
        let ready =
            app["status"]["conditions"].as_array().unwrap().iter().find(|it| it["type"] == "Ready").unwrap();
        assert!(ready["status"] != "True" || ready["observedGeneration"] == 1, "{ready}");
    };
    let checks = stage.inject(Match::writes().of::<ConfigMap>(), Fault::before(check));
    stage.set("waiter=h holder=n");
    assert!(checks.hits() >= 3 && stage.state() == "True");
}

/// A set that `holder` needs, and `other`, which needs a Deployment.
fn set_and_holders() -> impl Step<App> {
    let block = Block::<AppSpec>::new(|b| {
        let server = b.manage("server", (), |scope, ()| {
            let mut server = workload::<Deployment>(scope.labels());
            server.spec.min_ready_seconds = knob(scope.input(), "version").and_then(|it| it.parse().ok());
            Ok(server)
        });
        b.manage("other", server, |_, _| Ok(map("v")));
        let set = b.set("set", (), |scope, ()| {
            let member = |id| Some((id, named(&knob(scope.input(), id)?, "v")));
            Ok(Vec::from_iter(["old", "new", "sibling"].into_iter().filter_map(member)))
        });
        b.manage("holder", set, |_, _| Ok(map("v")));
    });
    let renamed = |name| move |app: &App| knob(&app.spec, name);
    block.mount("m", spec).rename("other", renamed("other")).rename("holder", renamed("holder"))
}

#[test]
fn a_new_member_that_waits_outside_a_cycle_is_no_clash_although_an_old_one_waits_inside() {
    for (before, after, names) in [("", "new=g", "g h x y"), ("sibling=s", "sibling=g new=s", "g h s x y")] {
        let stage = Stage::new(&format!("old=o holder=h other=g version=1 {before}"), set_and_holders);
        stage.make_ready::<Deployment>("a-m-server");
        stage.settle();
        stage.set(&format!("old=h holder=x other=y version=2 {after}"));
        assert!(stage.state() != "True" && stage.state().reason != "NameClash", "{}", stage.state());
        stage.make_ready::<Deployment>("a-m-server");
        stage.rest();
        assert_eq!((stage.names::<ConfigMap>(), stage.state() == "True"), (items(names), true));
    }
}

#[test]
fn a_new_member_that_waits_through_a_sibling_for_what_needs_its_set_is_a_clash() {
    let stage = Stage::new("sibling=s holder=h", set_and_holders);
    stage.set("new=s sibling=h holder=x");
    assert_eq!((&*stage.state().reason, stage.names::<ConfigMap>()), ("NameClash", items("h s")));
}

#[test]
fn what_needs_a_node_waits_while_that_waits_for_a_name_outside_any_cycle() {
    let stage = Stage::new("waiter=w holder=h version=1", || {
        let block = Block::<AppSpec>::new(|b| {
            let server = |scope: &kelson::block::Scope<AppSpec>| {
                let mut server = workload::<Deployment>(scope.labels());
                server.spec.min_ready_seconds = knob(scope.input(), "version")?.parse().ok();
                Some(server)
            };
            let first = b.manage("first", (), move |scope, ()| Ok(server(scope)));
            b.manage("holder", first, |_, _| Ok(map("v")));
            let waiter = b.manage("waiter", (), |_, ()| Ok(map("v")));
            b.manage("second", waiter, move |scope, _| Ok(server(scope)));
        });
        let renamed = |name| move |app: &App| knob(&app.spec, name);
        block.mount("m", spec).rename("waiter", renamed("waiter")).rename("holder", renamed("holder"))
    });
    for name in ["a-m-first", "a-m-second"] {
        stage.make_ready::<Deployment>(name);
        stage.settle();
    }
    stage.set("waiter=h holder=n version=2");
    let generations = stage.list::<Deployment>().into_iter().map(|server| server.metadata.generation);
    assert_eq!(Vec::from_iter(generations), [Some(2), Some(1)]);
}

/// Named by the knob `name`. With `keeps`, it keeps the value that its object has.
fn child(name: &'static str, keeps: bool) -> Child<App, ConfigMap> {
    Child::new(name, move |cx, app: &App| {
        let live = if keeps { cx.live::<ConfigMap>()? } else { None };
        let data = live
            .map_or_else(|| map(&if keeps { cx.random_text(8) } else { name.into() }).data, |live| live.data);
        Ok(knob(&app.spec, name).map(|wanted| ConfigMap { data, ..named(&wanted, "") }))
    })
}

#[test]
fn three_steps_rotate_their_names_and_keep_their_values_unless_all_have_some() {
    for keeping in 0..8 {
        for edit in ["p=y q=z r=x", "p=z q=x r=y"] {
            let keeps = move |step: u8| keeping & (1 << step) != 0;
            let stage = Stage::new("p=x q=y r=z", move || {
                sequence![child("p", keeps(0)), child("q", keeps(1)), child("r", keeps(2))]
            });
            let values = |knobs: &str| {
                let names = items(knobs).into_iter().map(|item| item[2..].to_owned());
                names.map(|name| stage.get::<ConfigMap>(&*name).unwrap().data).collect::<Vec<_>>()
            };
            let before = values("p=x q=y r=z");
            stage.edit_only(edit);
            stage.settle();
            let (now, reason) = if keeping == 7 { ("p=x q=y r=z", "NameClash") } else { (edit, "Ready") };
            assert_eq!((values(now), &*stage.state().reason), (before, reason), "{keeping:03b} {edit}");
        }
    }
}

#[test]
fn a_swap_with_an_invalid_side_changes_neither() {
    let stage = Stage::new("p=x q=y", || {
        let invalid = Child::new("p", |_, app: &App| {
            let mut map = named(&knob(&app.spec, "p").unwrap(), "p");
            map.metadata.labels = knob(&app.spec, "label").map(|label| [(label, String::new())].into());
            Ok(map)
        });
        always![invalid, child("q", false)]
    });
    stage.set("p=y q=x label=-");
    let value = |name| stage.get::<ConfigMap>(name).unwrap().data;
    assert_eq!((["x", "y"].map(value), &*stage.state().reason), ([map("p").data, map("q").data], "Invalid"));
}

#[test]
fn a_node_takes_a_name_from_a_mount_whose_wish_is_known_only_after_the_other_nodes_have_run() {
    let stage = Stage::new("gate inner=x", || {
        let inner =
            Block::<bool>::new(|b| _ = b.manage("map", (), |_, ()| Ok(map("inner"))).retain_if(|keep| *keep));
        let block = Block::<AppSpec>::new(|b| {
            b.manage("outer", (), |scope, ()| {
                Ok(knob(scope.input(), "outer").map(|name| named(&name, "outer")))
            });
            let gate =
                b.manage("gate", (), |scope, ()| Ok(is_on(scope.input(), "gate").then(Secret::default)));
            b.mount_with("inner", inner, gate, |_, _| Ok(false)).rename("map", |spec| knob(spec, "inner"));
        });
        block.mount("m", spec)
    });
    stage.set("outer=x");
    assert_eq!(
        (stage.get::<ConfigMap>("x").unwrap().data, stage.state() == "True"),
        (map("outer").data, true)
    );
}

#[test]
fn two_branches_use_one_name_for_stateful_sets_with_different_selectors() {
    let stage = Stage::new("", || {
        let child = |name: &'static str| {
            Child::new(name, move |_, _: &App| {
                let mut set = workload::<StatefulSet>(json!({"mode": name}));
                set.metadata.name = Some("db".into());
                Ok(set)
            })
        };
        when(has_on, child("ha")).otherwise(child("single"))
    });
    assert_eq!(stage.state(), "True", "precondition");
    stage.set("on");
    assert_eq!(stage.state(), "True");
}

#[test]
fn a_taker_that_holds_on_seeing_the_object_does_not_spin() {
    let passes = Arc::new(AtomicUsize::new(0));
    let shared = passes.clone();
    let stage = Stage::new("", move || {
        let count = stateful("count", shared.clone(), async |passes, _, _: &mut App| {
            Ok(if passes.fetch_add(1, Ordering::Relaxed) > 200 { Outcome::halt() } else { Outcome::done() })
        });
        let taker = Child::<App, ConfigMap>::new("taker", |cx, app: &App| {
            Ok(match (is_on(&app.spec, "on"), cx.live::<ConfigMap>()?) {
                (false, _) => Desired::Absent,
                (true, Some(live)) if live.data != map("new").data => Desired::hold("needs a migration"),
                (true, _) => Desired::Object(named("x", "new")),
            })
        });
        let giver =
            Child::new("giver", |_, app: &App| Ok((!is_on(&app.spec, "on")).then(|| named("x", "old"))));
        sequence![count, taker, giver]
    });
    stage.take_calls();
    stage.edit_only("on");
    stage.advance(seconds(30));
    let passes = passes.load(Ordering::Relaxed);
    assert!(passes < 20, "{passes} passes, {} calls in 30 s", stage.take_calls().len());
}

#[test]
fn a_service_with_a_node_port_passes_to_an_earlier_step() {
    let stage = Stage::new("", || {
        let child = |name: &'static str, wanted: bool| {
            Child::new(name, move |_, app: &App| {
                let web =
                    service("web", json!({"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}));
                Ok(Some(from_value::<Service>(web)?).filter(|_| is_on(&app.spec, "on") == wanted))
            })
        };
        sequence![child("first", true), child("second", false)]
    });
    assert_eq!(stage.state(), "True", "precondition");
    stage.set("on");
    assert_eq!(stage.state(), "True");
}

#[test]
fn shifting_the_names_of_a_set_costs_requests_in_proportion() {
    let cost = |count: usize| {
        let stage = Stage::new("by=0", move || {
            ChildSet::new("set", move |cx, app: &App| {
                let (by, live): (usize, _) =
                    (knob(&app.spec, "by").unwrap().parse()?, cx.live_set::<ConfigMap>()?);
                let member = |n: usize| {
                    let data =
                        live.get(&format!("{n:02}")).map_or(map(&n.to_string()).data, |it| it.data.clone());
                    (format!("{n:02}"), ConfigMap { data, ..named(&format!("m{}", n + by), "") })
                };
                Ok((0..count).map(member).collect::<Vec<_>>())
            })
        });
        stage.take_calls();
        stage.set("by=1");
        (stage.take_calls().len(), stage.state() == "True")
    };
    let (small, large) = (cost(10), cost(40));
    assert!(large.0 < small.0 * 6 && large.1, "{small:?} {large:?}");
}

#[test]
fn two_stateful_sets_of_a_block_swap_names() {
    let stage = Stage::new("first=x second=y", || {
        let block = Block::<AppSpec>::new(|b| {
            for name in ["first", "second"] {
                b.manage(name, (), |scope, ()| Ok(workload::<StatefulSet>(scope.labels())));
            }
        });
        let renamed = |name| move |app: &App| knob(&app.spec, name);
        block.mount("m", spec).rename("first", renamed("first")).rename("second", renamed("second"))
    });
    stage.auto_ready(seconds(1));
    stage.set("first=y second=x");
    assert_eq!(stage.state(), "True");
}
