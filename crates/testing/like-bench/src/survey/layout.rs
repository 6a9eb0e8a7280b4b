//! How a part sets up each system.

use anyhow::Result;
use like_testkit::{Installation, Servers};

use super::callers::Issuer;
use crate::column::Column;
use crate::load::Ids;
use crate::seeding::seed;
use crate::stock::Stock;
use crate::system::Deployment;

#[derive(Clone, Copy)]
pub enum Contents {
    /// Through the API, which leaves every item resident.
    Written(Stock),
    /// In SQL, which leaves every item cold.
    Seeded(Stock),
    /// The likes of the readers of lists.
    Lists,
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub contents: Contents,
    /// The rows of the business table.
    pub posts: u32,
    pub ids: Ids,
    /// The head of the configuration of the one action. Its column is `posts.like_count`.
    pub action: &'static str,
    pub partitions: u16,
    pub instances: usize,
}

impl Layout {
    pub fn seeded(self) -> Stock {
        match self.contents {
            Contents::Seeded(stock) => stock,
            _ => Stock::EMPTY,
        }
    }

    pub async fn table(self, servers: &Servers) -> Result<Deployment> {
        Deployment::table(servers, self.ids, self.posts, self.seeded()).await
    }

    pub async fn product(self, servers: &mut Servers) -> Result<Deployment> {
        let (ids, action, jwt) = (self.ids.name(), self.action, Issuer::secret_setting());
        let remark = match action.contains("actions.like") {
            true => "[remark]\nkinds = ['post']",
            false => "",
        };
        let kinds = format!(
            "[jwt]\n{jwt}\n{remark}\n[kinds.post]\nids = '{ids}'\n{action}\nend_users = 'public'
             column = {{ table = '$APP.posts', key = 'id', count = 'like_count' }}"
        );
        let setup = Installation::on(servers.stores())
            .setting(&format!("user_ids = '{ids}'"))
            .partitions(self.partitions)
            .apis(self.instances)
            .kinds(&kinds)
            .tables(&Column::table_of(self.ids, self.posts));
        let mut product = Deployment::product_from(setup, self.ids).await;
        if self.seeded() != Stock::EMPTY {
            seed(servers, &mut product, self.seeded()).await?;
        }
        product.site.api(0).settle().await;
        Ok(product)
    }
}
