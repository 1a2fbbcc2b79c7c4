//! The spiders that the sample editor has saved, for the nodes of a cluster.

use super::columns::read_by_name;
use super::{Result, Store};

/// Which file a saved spider has, and which contents.
pub struct SavedFile {
    pub project: String,
    pub spider: String,
    pub file: String,
    pub version: String,
    /// The versions that it has replaced, with a space before each.
    pub earlier: String,
}

read_by_name!(SavedFile: project, spider, file, version, earlier);

impl Store {
    pub async fn saved_files(&self) -> Result<Vec<SavedFile>> {
        let query =
            sqlx::query_as("SELECT project, spider, file, version, earlier FROM saved_spiders");
        Ok(query.fetch_all(&self.readers).await?)
    }

    /// Its source and what was learned from its samples, unless it has been saved again since.
    pub async fn saved_texts(&self, saved: &SavedFile) -> Result<Option<(String, String)>> {
        let query = sqlx::query_as(
            "SELECT source, learned FROM saved_spiders
             WHERE project = $1 AND spider = $2 AND version = $3",
        );
        let query = query.bind(&saved.project).bind(&saved.spider);
        Ok((query.bind(&saved.version).fetch_optional(&self.readers)).await?)
    }

    pub async fn forget_saved(&self, project: &str, spider: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM saved_spiders WHERE project = $1 AND spider = $2");
        let deleted = delete.bind(project).bind(spider).execute(&self.writer);
        Ok(deleted.await.map(drop)?)
    }

    /// Stores the spider if it is new, or if its version is one of `replaces`. False otherwise.
    pub async fn save_spider(
        &self,
        saved: &SavedFile,
        (source, learned): (&str, &str),
        replaces: &[&str],
    ) -> Result<bool> {
        let statements = [
            "INSERT INTO saved_spiders (project, spider, file, version, earlier, source, learned)
             VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING",
            // The same save again, after its answer was lost, is no conflict.
            "UPDATE saved_spiders SET version = $4, earlier = earlier || $5, source = $6, learned = $7
             WHERE project = $1 AND spider = $2 AND file = $3
                AND (version = $4 OR $5 LIKE '% ' || version || '%')",
        ];
        let earlier: String = replaces.iter().flat_map(|one| [" ", *one]).collect();
        for statement in statements {
            let save = sqlx::query(statement).bind(&saved.project);
            let save = save.bind(&saved.spider).bind(&saved.file);
            let save = save.bind(&saved.version).bind(&earlier);
            let saved = save.bind(source).bind(learned).execute(&self.writer);
            if saved.await?.rows_affected() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
