// Print the status of each URL.
(async () => {
  for (const url of process.argv.slice(2)) console.log("node", (await fetch(url)).status);
})();
