//! Validation of a Pod's volumes, of claims and of storage classes.

use kelson::object::quantity;

use super::{Part, metadata::check_selector, syntax};

/// The sources of a volume, in the order in which the server looks for them, and the field that each needs.
const SOURCES: [(&str, &str); 30] = [
    ("emptyDir", ""),
    ("hostPath", "path"),
    ("gitRepo", "repository"),
    ("gcePersistentDisk", "pdName"),
    ("awsElasticBlockStore", "volumeID"),
    ("secret", "secretName"),
    ("nfs", "server"),
    ("iscsi", "targetPortal"),
    ("glusterfs", "endpoints"),
    ("flocker", ""),
    ("persistentVolumeClaim", "claimName"),
    ("rbd", "image"),
    ("cinder", "volumeID"),
    ("cephfs", "monitors"),
    ("quobyte", "volume"),
    ("downwardAPI", ""),
    ("fc", ""),
    ("flexVolume", "driver"),
    ("configMap", "name"),
    ("azureFile", "secretName"),
    ("vsphereVolume", "volumePath"),
    ("photonPersistentDisk", "pdID"),
    ("portworxVolume", "volumeID"),
    ("azureDisk", "diskName"),
    ("storageos", "volumeName"),
    ("projected", ""),
    ("scaleIO", "gateway"),
    ("csi", "driver"),
    ("ephemeral", "volumeClaimTemplate"),
    ("image", ""),
];

const ACCESS_MODES: [&str; 4] = ["ReadOnlyMany", "ReadWriteMany", "ReadWriteOnce", "ReadWriteOncePod"];

pub(super) fn check_volume_source(volume: Part<'_>) {
    let mut given = SOURCES.iter().filter(|(name, _)| !volume.value[name].is_null());
    if let Some((name, needed)) = given.next() {
        let source = volume.at(name);
        source.at(needed).require("");
        match *name {
            "secret" | "configMap" => check_files(source),
            "ephemeral" => source.get("volumeClaimTemplate.spec").into_iter().for_each(check_claim),
            _ => {}
        }
    }
    for (name, _) in given {
        // The server misspells these two.
        let spelled = match *name {
            "downwardAPI" => "downwarAPI",
            "cephfs" => "cephFS",
            name => name,
        };
        volume.at(spelled).forbidden("may not specify more than 1 volume type");
    }
}

fn check_files(source: Part<'_>) {
    let check_mode = |mode: Part<'_>| {
        if mode.value.as_i64().is_some_and(|mode| !(0..=0o777).contains(&mode)) {
            mode.invalid("must be a number between 0 and 0777 (octal), both inclusive");
        }
    };
    check_mode(source.at("defaultMode"));
    for file in source.items("items") {
        file.at("key").require("");
        file.at("path").require_text(syntax::inner_path);
        check_mode(file.at("mode"));
    }
}

pub(super) fn check_claim(spec: Part<'_>) {
    let modes = spec.at("accessModes");
    modes.require("at least 1 access mode is required");
    let given = Vec::from_iter(spec.items("accessModes"));
    given.iter().for_each(|mode| modes.showing(mode.value).one_of(&ACCESS_MODES));
    let has = |wanted: &[&str]| given.iter().any(|mode| wanted.contains(&mode.text()));
    if has(&ACCESS_MODES[3..]) && has(&ACCESS_MODES[..3]) {
        modes.forbidden("may not use ReadWriteOncePod with other access modes");
    }
    check_selector(spec.at("selector"));
    let size = spec.key("resources", "storage").showing(&spec.value["resources"]["requests"]["storage"]);
    if size.require("") && quantity::nanos(size.text()) <= Some(0) {
        size.invalid("must be greater than zero");
    }
    if let Some(class) = spec.get("storageClassName").filter(|class| class.value != "") {
        class.follows(syntax::subdomain);
    }
    spec.at("volumeMode").one_of(&["Block", "Filesystem"]);
}

pub(super) fn check_class(class: Part<'_>) {
    class.at("provisioner").require("");
    class.at("reclaimPolicy").one_of(&["Delete", "Retain"]);
}
