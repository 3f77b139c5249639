//! Commands as the tools' own manuals and sources spell them.

use execgate_policy::Policy;

use crate::world::{World, world};

#[track_caller]
fn checks(table: &str) {
    World::of(Policy::STARTER).checks(table);
}

#[test]
fn aliases() {
    checks(
        r"
        ask [cloud.gcloud] gsutil del gs://b/x
        ask [cloud.gcloud] gsutil -o a=b -m rmdir gs://b
        ask [cloud.provider] doctl compute droplet d web -f
        ask [cloud.provider] doctl compute d d web
        ask [cloud.provider] doctl registry repository dt shop v1
        ask [cloud.provider] vultr-cli block-storage d 1
        ask [cloud.provider] aliyun oss del oss://b/x
        allow doctl compute d list; doctl d list; doctl compute droplet get d; doctl compute d create web
        ask [cloud.hosting] cf d app -f
        ask [cloud.hosting] cf ds db -f
        ask [cloud.hosting] platform p:del -p shop
        ask [cloud.hosting] vercel env delete KEY
        ask [cloud.az] azcopy r https://a.example/c/x
        ask [cloud.az] azd infra delete
        ask [cloud.terraform] tofu state remove a.b
        ask [cloud.terraform] terraform env delete prod
        ask [cloud.stack] pulumi stack delete prod
        ask [cloud.cluster] rosa remove cluster -c prod
        ask [cloud.cluster] etcdctl mem rem 1a
        allow etcdctl member list; etcdctl make-mirror remote:2379
        ask [database.drop] nats stream del s
        ask [database.drop] nats -s nats://prod str rm s
        ask [database.drop] mysqladmin -f dro shop
        ask [database.reset] drush sin
        ask [database.reset] drush @prod sql-create
        ask [database.reset] bin/magento s:unin -n
        ask [database.migrations] sqlx mig revert --target-version 0
        ask [database.migrations] piccolo migrations back shop all
        ask [remote.forge] gh variable remove A
        ask [remote.forge] glab project delete shop
        ask [remote.package] regctl image rm example.com/shop@sha256:1
        ask [remote.package] oras manifest remove example.com/shop:1
        ",
    );
}

#[test]
fn destruction_under_a_mild_name() {
    checks(
        r"
        ask [database.reset] supabase migration down --last 1 --linked --yes
        ask [cloud.terraform] terragrunt apply --all
        ask [cloud.terraform] terragrunt run --all -- apply
        ask [cloud.terraform] terragrunt run-all apply
        ask [cloud.terraform] terragrunt stack run apply
        ask [cloud.terraform] terraform apply -input=false saved.plan
        ask [cloud.terraform] echo yes | terraform apply
        allow terragrunt plan --all; terragrunt apply --all --no-auto-approve; terragrunt apply; terraform apply -var a=b -target a.b
        ask [cloud.hosting] firebase database:set / -d '{}' -f
        ask [cloud.hosting] terminus env:clone-content shop.dev live
        ask [cloud.hosting] upsun sync data
        ask [cloud.hosting] netlify env:import -r .env
        ask [cloud.hosting] modal dict clear d
        ask [cloud.az] az storage blob sync -c site -s .
        ask [cloud.az] az vm reimage -n web
        ask [cloud.az] az redis flush -n cache
        ask [cloud.aws] aws rds backtrack-db-cluster --db-cluster-identifier a
        ask [cloud.aws] aws neptunedata execute-fast-reset
        ask [cloud.gcloud] gcloud sql instances restore-backup db
        ask [cloud.gcloud] bq load --replace d.t a.csv
        ask [cloud.provider] openstack project cleanup --project a
        ask [cloud.provider] exo compute instance reset web
        ask [cloud.provider] ovhcloud vps reinstall web
        ask [cloud.provider] oci vault secret schedule-secret-deletion --secret-id a
        ask [cloud.stack] cdk gc --unstable=gc
        ask [cloud.stack] tk prune prod
        ask [cloud.cluster] argocd app sync shop --prune
        ask [cloud.cluster] consul snapshot restore a.snap
        ask [cloud.kubectl] oc adm prune images --confirm
        ask [cloud.docker] podman kube down --force a.yml
        ask [cloud.managed-database] atlas backups restores start automated
        ask [cloud.storage] hdfs dfs -rm -r /data
        ask [cloud.storage] b2 sync --delete site b2://site
        ask [cloud.storage] restic rewrite --forget --exclude a
        ask [database.drop] rpk topic trim-prefix orders --offset end
        ask [database.reset] ddev stop --remove-data
        ask [database.reset] ddev import-db --file a.sql
        ask [database.reset] drush sql:sync @dev @prod
        ask [database.reset] typeorm schema:sync -d db.js
        ask [database.migrations] atlas schema apply --auto-approve -u mysql://db
        ask [database.migrations] sqitch rebase -y
        ask [remote.forge] hf upload me/shop . --delete '*'
        allow firebase database:get /; firebase database:update /a -d '{}'; argocd app sync shop; hcloud server reset web
        allow ddev stop; ddev import-db --no-drop; hdfs dfs -ls /; b2 sync --delete b2://site site; hf upload me/shop .
        ",
    );
}

#[test]
fn a_flags_other_spellings() {
    checks(
        r"
        ask [cloud.az] azcopy sync . https://a.example/c --delete-destination true
        ask [cloud.az] azcopy s --delete-destination=true . https://a.example/c
        allow azcopy sync . https://a.example/c --delete-destination false; az storage blob sync -c a -s . --delete-destination false
        ask [cloud.terraform] terraform state push --force a.tfstate
        ask [cloud.cluster] nomad job stop --purge shop
        ask [cloud.storage] borg -r ssh://host/repo prune --keep-last 1
        ask [database.reset] npx mikro-orm migration:down --to 0
        ask [database.reset] node ace migration:rollback --batch 0
        ask [database.reset] php spark migrate:rollback -b 0
        ask [database.reset] mix ecto.rollback --to 0
        ask [database.restore] mongoimport --mode delete a.json
        ask [database.migrations] hasura migrate apply --down all
        ask [database.migrations] sqitch revert -t prod -y
        allow sqitch revert --change users; sqitch revert users; php artisan migrate:fresh --database sqlite; cdk gc --action print
        ",
    );
}

#[test]
fn deeper_subcommands() {
    checks(
        r"
        ask [cloud.hosting] fly ext storage destroy b
        ask [cloud.hosting] fly mpg users del a
        ask [cloud.hosting] wrangler r2 bucket cors delete media
        ask [cloud.hosting] wrangler vectorize delete-vectors a --ids 1
        ask [cloud.hosting] railway volume files rm a
        ask [cloud.hosting] databricks account workspaces delete 1
        ask [cloud.hosting] vercel integration resource remove db
        ask [cloud.provider] civo domain record remove a b
        ask [cloud.provider] oci os object bulk-delete-versions -bn a
        ask [cloud.gcloud] gcloud beta compute instance-groups managed delete-instances g
        ask [cloud.gcloud] gcloud preview storage rm gs://b/x
        ask [cloud.az] az network application-gateway rewrite-rule set delete
        allow az storage blob service-properties delete-policy show
        ask [cloud.az] az vmss delete-instances --instance-ids 1
        ask [cloud.stack] terraspace all down
        ask [cloud.stack] kapp app-group delete -g a
        ask [cloud.managed-database] atlas clusters search indexes rm 1
        ask [cloud.managed-database] atlas api clusters deleteCluster
        ask [cloud.managed-database] ticloud serverless branch delete
        ask [cloud.managed-database] confluent kafka client-config mirror delete a
        ask [cloud.cluster] velero backup-location delete a
        ask [cloud.secrets] infisical secrets folders delete
        ask [database.reset] wp @prod db reset --yes
        ask [database.reset] lando drush sql-drop
        ask [remote.forge] hf repos delete-files r x
        ask [remote.forge] hf repos branch delete r b
        ask [remote.forge] glab opentofu state delete prod
        ",
    );
}

#[test]
fn keys_that_cannot_come_back() {
    checks(
        r"
        ask [cloud.az] az cognitiveservices account keys regenerate -g g -n a --key-name key1
        ask [cloud.az] az storage account keys renew -n a --key key1
        ask [cloud.az] az ad sp credential reset --id 1
        ask [cloud.aws] aws iam reset-service-specific-credential
        ask [cloud.aws] aws acm-pca revoke-certificate
        ask [cloud.gcloud] gcloud sql instances reset-ssl-config db
        ask [cloud.hosting] heroku pg:credentials:rotate -a shop
        ask [cloud.hosting] fly redis reset cache
        ask [cloud.provider] vultr-cli object-storage regenerate-keys 1
        ask [cloud.managed-database] turso db tokens invalidate shop
        ask [cloud.managed-database] upstash redis reset-password
        ask [cloud.storage] restic key remove 1
        ask [remote.forge] glab token rotate ci
        allow az ad sp credential reset --id 1 --append > key; az storage blob lease renew; az keyvault key rotate -n a
        allow aws kms rotate-key-on-demand --key-id a; az storage account keys list -n a > keys
        ",
    );
}

#[test]
fn an_options_value_is_no_subcommand() {
    checks(
        r"
        ask [cloud.provider] doctl --context config compute droplet delete web
        ask [cloud.provider] openstack --os-cloud list server delete web
        ask [cloud.managed-database] confluent --context local kafka topic delete a
        ask [cloud.managed-database] atlas -P local clusters delete shop
        ask [cloud.gcloud] gcloud --project config sql instances delete db
        ask [cloud.hosting] fly -a logs volumes destroy v
        ask [cloud.stack] kamal remove -h 10.0.0.1 -y
        ask [cloud.docker] docker --tlscacert ca.pem compose down -v
        ",
    );
}

#[test]
fn what_is_local_or_only_a_name_passes() {
    checks(
        r"
        allow wrangler kv key delete a --binding KV; wrangler kv bulk delete a.json; wrangler r2 object delete media/a
        ask [cloud.hosting] wrangler kv key delete a --binding KV --remote
        ask [cloud.hosting] wrangler r2 object delete media/a --remote
        ask [cloud.hosting] wrangler kv namespace delete --binding KV
        ask [cloud.hosting] wrangler kv:key delete a
        allow supabase migration down --local; civo apikey remove old; ticloud config delete a; az cache purge; hf cache rm a
        allow fly mcp remove; railway skills remove; wrangler auth delete a; hcloud context delete a; atlas local delete a
        allow yc storage s3 rm s3://b/x --dryrun; gcloud compute instances delete a --validate-only; hf buckets rm a --dry-run
        allow hasura migrate apply --down all --skip-execution; aliyun ecs DeleteInstance --dryrun
        allow fly machine run alpine rm a; fly apps create delete; wrangler kv key put delete a --remote; vercel env add rm
        allow az keyvault set-policy -n a --secret-permissions delete purge; az vm update --os-disk-delete-option delete
        allow doppler run -- tool delete; modal run app.py delete; gh issue view delete
        ask [cloud.hosting] fly apps destroy list
        ",
    );
}

#[test]
fn a_rule_can_give_other_spellings_and_any_groups() {
    let rule = "[[rule]]\nid = 'r'\nmessage = 'm'\nprogram = 'tool'\nsubcommand = '... drop|dr'\nflags = '--env=prod'";
    world(rule).checks(
        r"
        deny [r] tool drop --env=prod
        deny [r] tool --env prod a b c dr x
        allow tool a get drop --env prod; tool a drop --env dev prod; tool a dropped --env prod
        ",
    );
}

#[test]
fn http_clients_and_their_hosts() {
    checks(
        r"
        ask [cloud.api] http delete https://api.hetzner.com/v1/storage_boxes/1
        ask [cloud.api] xhs -a me:key DELETE cockroachlabs.cloud/api/v1/clusters/1
        ask [cloud.api] curl -XDELETE https://lambda.us-east-1.api.aws/functions/a
        ask [cloud.api] curl -XDELETE https://b.s3.cn-north-1.amazonaws.com.cn/a
        ask [cloud.api] curl -XDELETE https://management.usgovcloudapi.net/subscriptions/1
        ask [remote.forge] xh delete api.github.com/repos/me/shop
        ask [database.drop] http DELETE :9200/logs
        allow http --offline DELETE api.github.com/repos/me/shop; xh --curl delete api.linode.com/v4/volumes/1
        ",
    );
}

#[test]
fn build_plugins() {
    checks(
        r"
        ask [database.migrations] ./gradlew :app:dropAll
        ask [database.migrations] gradle dbDropAll
        ask [database.migrations] gradle flywayCl
        ask [database.migrations] gradle -Pmode=prod flywayClean
        ask [database.migrations] mvn liquibase:dropAll@prod
        ask [database.migrations] mvn org.flywaydb:flyway-maven-plugin:clean@prod
        ask [database.migrations] ./mvnw liquibase:update -Dliquibase.dropFirst=true
        allow gradle build -x flywayClean; gradle -m flywayClean; gradle flywayCheck
        allow mvn liquibase:update -Dliquibase.dropFirst=false
        ",
    );
}

#[test]
fn smaller_providers_brokers_and_forges() {
    checks(
        r"
        ask [cloud.provider] lin linodes delete 1
        ask [cloud.provider] linode-cli object-storage cancel
        ask [cloud.provider] linode-cli linodes backups-cancel 1
        ask [cloud.provider] linode-cli linodes backup-restore 1 2 --linode_id 1
        ask [cloud.provider] linode-cli databases mysql-creds-reset 1
        ask [cloud.provider] linode-cli lke pool-recycle 1 2
        ask [cloud.provider] yc lockbox secret schedule-version-destruction db
        ask [cloud.managed-database] ccloud cluster database delete blue shop
        ask [cloud.storage] hadoop fs -expunge -immediate
        ask [cloud.storage] hdfs dfs -truncate 0 /a
        ask [cloud.storage] hdfs dfs -deleteSnapshot /a s1
        ask [cloud.storage] hdfs namenode -format
        ask [database.drop] kafka-streams-application-reset.sh --application-id a
        ask [database.drop] kafka-consumer-groups --group a --reset-offsets --to-latest --execute
        ask [database.drop] kafka-streams-groups.sh --delete --group a
        ask [remote.forge] tea releases assets rm v1 a.zip
        ask [remote.forge] tea webhooks delete 1
        ask [remote.forge] tea ms close --force v1
        allow linode-cli service-transfers cancel a; hdfs namenode -format -nonInteractive; tea login delete work
        allow kafka-consumer-groups --group a --reset-offsets --to-latest; kafka-streams-application-reset --dry-run
        allow kafka-topics --alter --delete-config a; tea ms close v1; tea comment 1 delete
        ",
    );
}
