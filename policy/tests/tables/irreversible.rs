//! What the packs `cloud`, `database` and `remote` ask about, and what they leave alone.

use execgate_policy::Policy;

use crate::world::{World, world};

#[test]
fn a_framework_is_found_behind_each_launcher() {
    World::of(Policy::STARTER).checks(
        r#"
        ask [database.reset] npx -y prisma@latest db push --accept-data-loss
        ask [database.reset] pnpm prisma migrate reset
        ask [database.reset] prisma migrate diff --from-migrations m --shadow-database-url postgres://db/shop
        ask [database.drop] heroku pg:psql -a shop -c 'drop table users'
        allow prisma migrate diff --from-migrations m --shadow-database-url postgres://db/shop_shadow
        ask [database.reset] pnpm --filter api exec prisma migrate reset -f
        ask [database.reset] yarn sequelize-cli db:drop
        ask [database.reset] bunx drizzle-kit push --force
        ask [database.reset] npx @mikro-orm/cli@6 schema:fresh --run
        ask [database.reset] npx typeorm-ts-node-commonjs -d src/db.ts schema:drop
        ask [database.reset] ts-node -r paths ./node_modules/typeorm/cli.js schema:drop
        ask [database.reset] npx knex migrate:rollback --all
        ask [database.reset] npx supabase db reset --linked
        ask [database.reset] supabase db reset
        ask [database.reset] RAILS_ENV=production bundle exec rake db:drop db:create
        ask [database.reset] rails db:migrate VERSION=0
        ask [database.reset] uv run python -u src/manage.py flush --no-input
        ask [database.reset] uv run manage.py migrate shop zero
        ask [database.reset] python -m django flush
        ask [database.reset] python3 -m alembic -c a.ini downgrade base
        ask [database.reset] poetry run flask --app shop db downgrade base
        ask [database.reset] docker compose exec -T app php artisan migrate:fresh --seed
        ask [database.reset] docker compose run --rm web python manage.py flush
        ask [database.reset] ./vendor/bin/sail artisan db:wipe
        ask [database.reset] php bin/console doctrine:fixtures:load -n
        ask [database.reset] symfony console doctrine:schema:drop --force
        ask [database.reset] mix do ecto.drop, ecto.create
        ask [database.reset] dotnet ef database update 0
        ask [database.migrations] cargo sqlx database drop
        ask [database.migrations] liquibase --url=jdbc:postgresql://db/shop drop-all
        ask [database.migrations] migrate -database postgres://db/shop -path db down -all
        ask [database.migrations] atlas schema clean -u postgres://db --dev-url sqlite://dev
        ask [database.restore] pg_restore --clean --if-exists -h db -d shop shop.dump
        ask [database.drop] mongosh shop --eval 'db.users.deleteMany({})'
        ask [database.drop] npx wrangler d1 execute shop --remote --command 'DROP TABLE users'
        ask [database.drop] turso db shell shop 'drop table users'
        allow npx prisma migrate deploy; npx prisma db push; prisma migrate reset --help; prisma migrate reset -h
        allow drizzle-kit push; drizzle-kit drop; mikro-orm schema:drop --dump; knex migrate:rollback; supabase db reset --local
        allow rails db:migrate db:seed db:test:prepare; rake -n db:drop; bundle exec rake -T db:drop; ruby bin/rails db:drop --help
        allow python manage.py help flush; python manage.py test flush; python manage.py migrate shop zero --plan
        allow grep flush manage.py
        defer python lint.py manage.py flush
        allow alembic downgrade -1; alembic downgrade base --sql; php artisan migrate; php artisan migrate:reset --pretend
        allow php bin/console doctrine:schema:drop --dump-sql; php bin/console doctrine:fixtures:load --append
        allow liquibase --url=jdbc:sqlite:a.db drop-all; migrate -database sqlite3://a.db drop; flyway -url=jdbc:sqlite:a.db clean
        allow wrangler d1 execute shop --command 'DROP TABLE users'; turso db shell shop 'select 1'
        allow git commit -m 'prisma migrate reset'; echo rails db:drop
        "#,
    );
}

#[test]
fn the_gate_knows_a_tool_by_its_script() {
    World::of(Policy::STARTER).execs(
        r"
        ask [database.reset] node /home/me/app/node_modules/.bin/prisma migrate reset
        ask [database.reset] node --max-old-space-size=4096 node_modules/.pnpm/prisma@6/node_modules/prisma/build/index.js migrate reset
        ask [database.reset] node node_modules/.bin/../@mikro-orm/cli/cli.js migration:fresh
        ask [database.reset] node ace migration:fresh
        ask [database.reset] ruby bin/rails db:reset
        ask [database.reset] ruby /usr/bin/bundle exec rake db:drop
        ask [database.reset] bundle exec rake db:drop
        ask [database.reset] python3.11 -W ignore manage.py flush
        ask [database.reset] python3 -m django flush
        ask [database.reset] php8.3 -d memory_limit=1G artisan db:wipe
        ask [cloud.stack] node node_modules/aws-cdk/bin/cdk destroy
        ask [remote.package] node /usr/lib/node_modules/npm/bin/npm-cli.js unpublish shop
        allow node node_modules/prisma/build/index.js generate
        allow node node_modules/.bin/jest prisma migrate reset
        allow node -e 0 prisma migrate reset
        allow python3 reboot
        ",
    );
    // A user's rule means the program that it names, and no more.
    world("[[rule]]\nid = 'r'\nmessage = 'm'\nprogram = 'artisan'").execs("allow php artisan x");
    let policy = World::of(Policy::STARTER).policy;
    for interpreter in ["python", "python3", "node", "php", "ruby"] {
        assert!(!policy.guards(interpreter), "{interpreter}");
    }
}

#[test]
fn hosts_and_remotes() {
    World::of(Policy::STARTER).checks(
        r"
        ask [cloud.terraform] terragrunt run-all destroy
        ask [cloud.terraform] tofu destroy
        ask [cloud.stack] pulumi stack rm prod --force
        ask [cloud.hosting] flyctl -a shop apps destroy shop
        ask [cloud.hosting] heroku apps:destroy shop --confirm shop
        ask [cloud.hosting] npx netlify-cli sites:delete 1
        ask [cloud.hosting] render services delete srv-1
        ask [cloud.hosting] wrangler d1 delete shop
        ask [cloud.provider] scw instance server terminate 1
        ask [cloud.storage] rclone sync -P --exclude '*.map' site s3:site
        ask [cloud.storage] s3cmd sync --delete-removed site/ s3://site
        ask [remote.git] git -C app push origin :refs/tags/v1
        ask [remote.git] git push origin --del fix
        ask [remote.forge] gh -R me/shop release delete v1
        ask [remote.forge] gh api repos/me/shop --method=delete
        ask [remote.forge] gh api -XDELETE repos/me/shop
        ask [remote.forge] gh api graphql -f query='mutation { deleteRef(input: {}) }'
        ask [remote.package] cargo +stable yank shop@1.0.0
        ask [remote.package] pnpm unpublish shop
        deny [core.git-force-push] git push --mirror
        allow pulumi preview; pulumi destroy -h; fly apps destroy --help; terraform plan -destroy; vercel ls; heroku ps
        allow rclone sync -P --exclude '*.map' s3:site site; rclone ls s3:site; s3cmd ls; gsutil rsync -n -d a gs://b
        allow git push -u origin HEAD:fix; git branch -d fix; git tag -d v1; git remote prune origin; gh repo delete --help
        allow gh api -X GET repos/me/shop; gh issue create -t delete; npm rm shop; cargo remove shop; npm unpublish -h
        ",
    );
}

#[test]
fn what_is_local_is_refused_but_not_asked_about() {
    let rows = [
        ("database.drop", "sqlite3 app.db 'drop table users'"),
        ("database.every-row", "echo 'delete from a' | duckdb a.db"),
        (
            "cloud.aws",
            "aws --endpoint-url http://localhost:4566 s3 rb s3://a",
        ),
        ("cloud.kubectl", "kubectl --context kind-dev delete ns a"),
    ];
    let (asking, refusing) = (
        World::of(Policy::STARTER),
        world("packs = ['cloud', 'database']"),
    );
    for (rule, command) in rows {
        asking.checks(&format!(
            "allow {command}\nask [{rule}] ssh prod \"{command}\""
        ));
        refusing.checks(&format!("deny [{rule}] {command}"));
    }
    world("packs = ['core']")
        .checks("allow terraform destroy; dropdb shop; git push -d origin fix");
}

#[test]
fn tools_that_pass_statements_on() {
    World::of(Policy::STARTER).checks(
        r"
        ask [database.drop] psql -c 'alter table a drop column b'
        ask [database.drop] mysql -e 'alter table a drop b'
        ask [database.drop] mysql -e 'create or replace table a (b int)'
        ask [database.drop] curl localhost:8123 -d 'drop table a'
        allow psql -c 'alter table a alter b drop not null; alter table a alter b drop default'; mysql -e 'alter table a drop index b'
        ask [database.drop] psql -f <(echo 'drop table a')
        ask [database.drop] bq query 'drop table a.b'
        ask [database.drop] aws rds-data execute-statement --sql 'drop table a'
        ask [database.drop] python manage.py dbshell <<< 'drop table a'
        ask [database.drop] wp db query 'truncate a'
        ask [database.drop] curl -X DELETE es:9200/logs
        ask [database.every-row] heroku pg:psql -c 'delete from a'
        ask [database.every-row] echo 'delete from a' | npx prisma db execute --stdin
        ask [database.every-row] wrangler d1 execute a --remote --command 'delete from a'
        ask [database.every-row] mongosh --eval 'db.a.updateMany({}, {})'
        allow psql -c 'alter table a drop constraint b'; aws sns publish --message 'drop table a'; wp post create 'drop table a'
        allow usql sqlite:a.db -c 'drop table a'; turso db shell file:a.db 'delete from a'; curl -X DELETE es:9200/logs/_doc/1
        ",
    );
}

#[test]
fn rarer_tools_and_needless_questions() {
    World::of(Policy::STARTER).checks(
        r"
        ask [database.reset] deno run -A npm:prisma migrate reset
        ask [database.reset] bin/spring rails db:mongoid:drop
        ask [database.reset] kamal app exec 'bin/rails db:reset'
        ask [database.reset] php artisan migrate:fre
        ask [database.reset] php yii migrate/fresh
        ask [database.reset] dotnet tool run dotnet-ef database drop
        ask [database.migrations] vendor/bin/phinx rollback -t 0
        ask [database.migrations] ./mvnw org.flywaydb:flyway-maven-plugin:clean
        ask [cloud.aws] aws s3 rm s3://a --exclude help
        ask [cloud.aws] aws s3 sync s3://a s3://b --delete
        ask [cloud.az] az deployment group create --mode Complete
        ask [cloud.kubectl] k3s kubectl replace --force -f a
        ask [cloud.terraform] terramate run terraform destroy
        ask [cloud.stack] databricks bundle destroy
        ask [cloud.storage] restic forget --keep-last 1
        ask [remote.forge] http DELETE https://api.github.com/repos/a/b
        ask [remote.forge] gh api -X DELETE repos/a/b
        ask [remote.package] npm unpub a
        allow aws s3 sync s3://a . --delete; aws sqs delete-message --queue-url a; gcloud config configurations delete a
        allow az group create -n delete; az storage blob delete-batch -s a --dryrun; docker compose --dry-run down -v
        allow php artisan migrate:fresh --database=sqlite; ./gradlew flywayClean -m; drush sql:drop --simulate
        allow etcdctl del -h; sequelize db:drop -h; gh api -X DELETE repos/a/b/issues/1/labels/bug; phinx rollback
        ",
    );
}

#[test]
fn what_only_looks_irreversible_is_not_asked_about() {
    World::of(Policy::STARTER).checks(
        r#"
        allow gh api -X DELETE repos/o/r/pulls/1/requested_reviewers -f 'reviewers[]=me' -H 'Accept: a'
        ask [remote.forge] gh api -X DELETE repos/o/r -f a=x/assignees
        ask [remote.forge] gh api graphql -f query='mutation { deleteRef(input: {refId: "a"}) { id } }'
        allow bq query --dry_run 'DROP TABLE d.t'; bq query --dry_run 'DELETE FROM d.t'
        ask [database.drop] bq query --dry_run=false 'DROP TABLE d.t'
        allow glab ci delete --dry-run; terraform state rm --dry-run a.b; kamal remove -h
        allow az deployment group create --mode Complete -w -g shop
        allow aws --no-cli-pager logs tail delete-user; aws --debug s3 cp delete-users.sql s3://b/
        allow mc mirror --remove prod/b ./local; rclone sync s3:b /backups/10:00
        ask [cloud.storage] mc mirror --remove ./local prod/b
        ask [cloud.storage] mc mirror --remove --exclude '*.tmp' ./site prod/site
        ask [cloud.storage] rclone sync a:x --cache-dir ./f b:y
        ask [cloud.storage] rclone sync --exclude a ./local s3:b
        allow symfony console help doctrine:fixtures:load; ddev artisan help migrate:fresh
        allow bundle exec rspec -e db:reset
        allow doctl compute droplet list --tag-name delete-me; openstack server show soft-delete
        allow oci os object get --name delete-users.sql; gcloud functions logs read delete
        ask [cloud.provider] openstack server delete list
        ask [cloud.provider] doctl compute droplet delete get"#,
    );
}

mod manuals;
