//! What every adapter's cluster must do, written once against the ports.
//!
//! [`conformance_tests!`](crate::conformance_tests) makes a `#[test]` of each case.
#![allow(clippy::unwrap_used, reason = "a failed step of a test should panic")]

pub mod access;
pub mod apply;
pub mod definitions;
pub mod deletion;
pub mod lists;
pub mod refusals;
pub(crate) mod samples;
mod session;
pub mod workloads;
pub mod writes;

pub use session::Session;
pub(crate) use session::{Endpoint, complaints};

/// Makes a test of each case. `$run` takes an `async fn(&Session)` and runs it in a namespace of its own.
#[macro_export]
macro_rules! conformance_tests {
    ($run:ident) => {
        $crate::conformance_tests! { $run:
            writes::the_main_and_status_endpoints_ignore_each_others_fields
            writes::a_stale_version_conflicts_on_both_endpoints
            writes::generation_version_and_uid_move_only_when_they_should
            writes::names_are_unique_and_can_be_generated
            writes::merge_and_json_patches_edit_in_place
            writes::a_dry_run_stores_nothing
            writes::the_scale_subresource_sets_and_owns_replicas
            writes::workloads_get_defaults_and_canonical_quantities
            writes::invalid_objects_are_refused_with_their_fields
            refusals::invalid_objects_are_refused_in_the_servers_words
            refusals::every_immutable_field_is_refused_and_an_operator_names_it
            refusals::a_dry_run_under_a_taken_name_tells_an_invalid_replacement_from_a_valid_one
            refusals::an_apply_cannot_remove_what_it_does_not_own
            refusals::only_an_apply_refuses_a_repeated_variable
            refusals::a_node_port_or_an_address_is_refused_until_it_is_free
            refusals::a_definitions_patterns_formats_and_rules_are_enforced
            apply::two_managers_conflict_force_and_drop_fields
            apply::lists_merge_by_their_keys
            apply::version_one_creates_and_never_takes_over
            apply::a_uid_never_resurrects
            apply::a_patch_can_hand_fields_to_another_manager
            apply::an_unknown_field_fails_an_apply
            apply::a_malformed_quantity_fails_an_apply_for_good
            deletion::an_owner_with_a_finalizer_lingers_and_then_its_children_go
            deletion::foreground_deletion_waits_for_blocking_dependents
            deletion::orphaned_dependents_lose_their_reference
            deletion::a_dependent_lives_while_any_owner_does
            deletion::preconditions_guard_a_delete
            deletion::a_terminating_namespace_empties_and_takes_nothing_new
            lists::pages_show_one_snapshot
            lists::selectors_narrow_a_list
            lists::a_watch_resumes_from_a_version
            lists::leaving_a_selector_looks_like_a_deletion
            lists::a_watch_ends_at_its_timeout
            definitions::custom_objects_are_pruned_defaulted_and_validated
            definitions::a_definition_is_served_until_it_is_deleted
            access::an_account_has_only_the_rights_bound_to_it
            access::an_aggregated_role_follows_its_parts
            access::a_review_says_what_an_account_may_do
            access::nobody_grants_a_right_that_they_lack
            access::owner_references_need_rights_of_their_own
            apply::an_applied_null_is_not_pruned
            writes::events_need_their_reporter
        }
    };
    ($run:ident: $($group:ident::$case:ident)*) => {
        $(#[test]
        fn $case() {
            $run($crate::conformance::$group::$case);
        })*
    };
}

/// The same for the cases that need a node and the workload controllers.
#[macro_export]
macro_rules! workload_tests {
    ($run:ident) => {
        $crate::conformance_tests! { $run:
            workloads::a_deployment_rolls_out_stalls_within_its_margins_and_rolls_back
            workloads::recreate_stops_every_pod_first_and_a_pause_holds_only_the_template
            workloads::a_stateful_set_comes_up_in_order_and_is_updated_and_shrunk_in_reverse
            workloads::a_stateful_set_adopts_its_orphans_and_deletes_claims_as_its_policy_says
            workloads::a_stateful_set_keeps_a_broken_pod_through_a_rollback_until_it_is_deleted
            workloads::a_daemon_set_keeps_a_pod_on_the_node
            workloads::a_job_runs_once_it_is_resumed_and_its_ttl_removes_it
            workloads::a_job_fails_at_its_backoff_limit_or_its_deadline
        }
    };
}
