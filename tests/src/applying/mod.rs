//! What an operator does about edits, refusals and bundles, written once against the ports.
//!
//! [`applying_tests!`](crate::applying_tests) makes a `#[test]` of each case.
#![allow(clippy::unwrap_used, reason = "a failed step of a test should panic")]

pub mod bundles;
pub mod drift;
pub mod refusals;
mod stage;
pub mod tampering;

/// Makes a test of each case. `$run` takes an `async fn(&Session)` and runs it in a namespace of its own.
#[macro_export]
macro_rules! applying_tests {
    ($run:ident) => {
        $crate::applying_tests! { $run:
            drift::a_narrowed_empty_selector_is_emptied_again
            drift::a_replaced_port_and_a_swapped_variable_are_repaired_and_additions_stay
            drift::a_deployment_changes_its_strategy_past_a_stale_default
            drift::an_item_that_lost_its_key_does_not_block_every_apply
            drift::an_injected_ca_bundle_stays
            drift::a_ceded_field_is_set_once_and_never_reset
            drift::a_key_that_client_side_apply_also_owned_goes_when_it_is_dropped
            drift::restored_children_are_taken_back
            refusals::a_refused_write_is_retried_until_its_port_is_free
            refusals::what_cannot_be_repaired_names_the_field_and_the_manager
            refusals::a_repeated_variable_and_a_huge_value_get_short_clear_messages
            bundles::a_job_with_a_ttl_runs_once_for_each_content
            bundles::a_webhook_goes_in_after_the_resources_that_it_would_refuse
            bundles::an_operator_outlives_the_resources_that_it_must_finalize
            bundles::an_aggregated_role_is_removed_before_its_parts
            bundles::annotations_retain_and_recreate_and_a_binding_follows_its_role
            bundles::a_list_waits_for_a_stale_a_reconciling_or_a_stalled_resource
            tampering::random_edits_are_undone_additions_stay_and_writes_stop
        }
    };
    ($run:ident: $($group:ident::$case:ident)*) => {
        $(#[test]
        fn $case() {
            $run($crate::applying::$group::$case);
        })*
    };
}
